# The toolchains that only scripts/test-platforms needs. It installs them under .cache/.
name: kiln-platforms
channels:
  - conda-forge
dependencies:
  - emscripten=4.0.9
  - openjdk=17
  - xorg-xvfb-server
