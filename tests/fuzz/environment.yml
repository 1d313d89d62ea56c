# libFuzzer comes only with Clang. scripts/fuzz installs it under .cache/.
name: kiln-fuzz
channels:
  - conda-forge
dependencies:
  - clangxx=21
  - compiler-rt=21
  - llvm-tools=21
