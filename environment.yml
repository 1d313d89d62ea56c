# Everything that builds, checks and runs kiln. scripts/build installs it under .cache/.
name: kiln
channels:
  - conda-forge
dependencies:
  # Toolchain
  - binutils
  - gxx=15
  - sysroot_linux-64=2.28
  - cmake=4
  - ninja=1.13
  - ccache=4
  - patchelf
  - pkg-config
  # Libraries
  - libonnx=1.22.0
  - libprotobuf
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - openssl=3
  - shaderc=2026.3
  - spirv-headers
  - spirv-tools
  - spdlog=1.17.0
  - yaml-cpp=0.8
  - zlib=1.3
  - libpng=1.6
  - libjpeg-turbo=3
  - libexif=0.6
  - libsndfile=1.2
  - onnxruntime-cpp=1.24.*=*cpu  # for its headers
  - doctest=2.5.2
  # Vulkan, with Mesa's lavapipe as the device that every machine has
  - libvulkan-headers=1.4.341
  - libvulkan-loader=1.4
  - mesa-lavapipe=26.2.3
  - vulkan-validation-layers=1.4.341
  # WebGPU outside a browser, and the demo's window
  - wgpu-native=27
  - webgpu-headers
  - glfw=3
  # The interpreter of the tests; tests/requirements.txt has its packages
  - python=3.12
