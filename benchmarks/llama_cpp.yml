# For the benchmark only. scripts/benchmark installs it. This build has the Vulkan back end too.
channels:
  - conda-forge
dependencies:
  - llama.cpp=9222=cpu_mkl*
