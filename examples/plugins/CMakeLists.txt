# Builds the example plugins: cmake -S . -B build -DCMAKE_PREFIX_PATH=<kiln's folder> && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(kiln_example_plugins LANGUAGES CXX)
find_package(kiln REQUIRED)

foreach(name cap_activations fast_gelu glsl_operator decomposed_operator)
  add_library(${name} MODULE ${name}.cpp)
  target_link_libraries(${name} PRIVATE kiln::kiln)
endforeach()

foreach(name popart_census popart_pattern)
  add_library(${name} MODULE ${name}.cpp)
  target_link_libraries(${name} PRIVATE kiln::popart)
endforeach()
