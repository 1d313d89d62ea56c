cmake_minimum_required(VERSION 3.25)
file(STRINGS include/kiln/support/version.h version_line REGEX "version =")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(kiln VERSION ${version} LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Werror -ffunction-sections -fdata-sections $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
if(EMSCRIPTEN)
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
  add_compile_options(-fwasm-exceptions)
endif()
include(cmake/layers.cmake)

option(KILN_RUNTIME_ONLY "Build libkiln_runtime and nothing of the compiler" OFF)
include(cmake/runtime.cmake)
option(KILN_RUNTIME_TESTS "With KILN_RUNTIME_ONLY, still offer the target kiln_runtime_tests" OFF)
if(KILN_RUNTIME_TESTS OR NOT KILN_RUNTIME_ONLY)
  add_subdirectory(tests/runtime)
endif()
if(KILN_RUNTIME_ONLY)
  return()
endif()

find_package(CLI11 CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(spdlog CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(PNG REQUIRED)
find_library(TURBOJPEG_LIBRARY turbojpeg REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_library(SNDFILE_LIBRARY sndfile REQUIRED)
find_library(SHADERC_LIBRARY NAMES shaderc_shared shaderc REQUIRED)
find_library(SPIRV_TOOLS_LIBRARY SPIRV-Tools REQUIRED)
find_path(SPIRV_TOOLS_INCLUDE spirv-tools/libspirv.hpp REQUIRED)

kiln_layer(kernel lib/kernel)
kiln_layer(ir lib/ir)
kiln_layer(host lib/host)
kiln_layer(ops lib/ops)
kiln_layer(onnx lib/onnx ONNX::onnx)
kiln_layer(transforms transforms)
kiln_layer(lower lib/lower)
kiln_layer(shader lib/shader)
kiln_layer(schedule lib/schedule)
kiln_layer(codegen lib/codegen Threads::Threads)
kiln_layer(vulkan_printer backends/vulkan/printer ${SHADERC_LIBRARY} ${SPIRV_TOOLS_LIBRARY})
target_include_directories(kiln_vulkan_printer SYSTEM PRIVATE "${SPIRV_TOOLS_INCLUDE}")
kiln_layer(webgpu_printer backends/webgpu/printer)
kiln_embed_text(kiln_webgpu_printer backends/webgpu/printer/library.wgsl)
set(device_code_layers lower shader schedule codegen vulkan_printer webgpu_printer)

kiln_layer(popart lib/popart)
kiln_layer(config lib/config yaml-cpp::yaml-cpp)
kiln_layer(media lib/media PNG::PNG ${TURBOJPEG_LIBRARY} ${EXIF_LIBRARY} ${SNDFILE_LIBRARY})
kiln_layer(verify lib/verify)
kiln_layer(selftest lib/selftest)
kiln_layer(tune lib/tune kiln_json)
kiln_layer(report lib/report kiln_json OpenSSL::Crypto)
kiln_layer(compiler lib/compiler kiln_json ${CMAKE_DL_LIBS})
kiln_layer(module lib/module kiln_json)
kiln_layer(tool tools/kiln CLI11::CLI11 kiln_json spdlog::spdlog)

# GCC takes any reference returned from a call with a temporary argument to dangle; stages belong to the program.
target_compile_options(kiln_ops PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-dangling-reference>)

# Every weight passes through this file's loops, which -O2 does not vectorise.
set_source_files_properties(lib/kernel/value_columns.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

include(cmake/headers.cmake)

# libkiln.so is the compiler. Plugins and the executable share it, so a process has one registry.
add_library(compiler SHARED)
set_target_properties(compiler PROPERTIES OUTPUT_NAME kiln)
kiln_embed(compiler support expr plan bundle kernel ir host ops onnx transforms ${device_code_layers})
kiln_embed(compiler config media verify selftest tune report compiler module)
# Checks, tuning and the target "native" reach the device through the runtime's C API.
target_link_libraries(compiler PRIVATE runtime INTERFACE kiln_includes)

add_library(popart SHARED)
kiln_embed(popart popart)
target_link_libraries(popart PRIVATE compiler)

# The executable loads libpopart itself, so a plugin finds it without a search path.
add_executable(kiln tools/kiln/main.cpp)
target_link_libraries(kiln_tool PUBLIC compiler runtime)
kiln_embed(kiln tool)
target_link_libraries(kiln PRIVATE -Wl,--push-state,--no-as-needed popart -Wl,--pop-state)

# onnxruntime's execution provider. It is never unloaded, since the compiler and the driver keep threads and registries.
find_path(ONNXRUNTIME_INCLUDE onnxruntime/core/session/onnxruntime_cxx_api.h REQUIRED)
file(GLOB provider_sources CONFIGURE_DEPENDS bindings/onnxruntime/*.cpp)
add_library(provider MODULE ${provider_sources})
set_target_properties(provider PROPERTIES OUTPUT_NAME kiln_provider CXX_VISIBILITY_PRESET hidden)
target_include_directories(provider SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE}")
target_link_libraries(provider PRIVATE compiler runtime ONNX::onnx)
target_link_options(provider PRIVATE LINKER:-z,nodelete)

# CMake pads the search path of what it installs with an empty entry, which stands for the current folder. It has
# no need to if the path is the same in the build.
set_target_properties(kiln compiler popart provider PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON
                      INSTALL_RPATH "$ORIGIN/../lib")

# The runtime falls back to the loader and the driver in lib/kiln. The driver needs the environment's C++
# library, which an application linked by `kiln config` finds in lib.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/kiln")
foreach(library kiln/libvulkan.so.1 kiln/libvulkan_lvp.so kiln/libwgpu_native.so libstdc++.so.6)
  cmake_path(GET library FILENAME name)
  find_file(found_${name} ${name} PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES lib NO_DEFAULT_PATH)
  if(found_${name})
    file(CREATE_LINK "${found_${name}}" "${PROJECT_BINARY_DIR}/lib/${library}" SYMBOLIC)
  endif()
endforeach()
if(found_libvulkan_lvp.so)
  file(CONFIGURE OUTPUT lib/kiln/lavapipe.json CONTENT
       [[{"file_format_version": "1.0.1", "ICD": {"api_version": "1.4.0", "library_path": "${found_libvulkan_lvp.so}"}}]])
endif()

include(cmake/install.cmake)
add_subdirectory(examples/fem)
add_subdirectory(tests/fuzz)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS tests/unit/*.cpp)
add_executable(kiln_unit_tests EXCLUDE_FROM_ALL ${unit_tests})
target_link_libraries(kiln_unit_tests PRIVATE compiler runtime kiln_doctest Threads::Threads)
add_executable(kiln_test_driver EXCLUDE_FROM_ALL tests/driver.cpp)
target_link_libraries(kiln_test_driver PRIVATE kiln_tool)
add_subdirectory(tests/hostile_driver)
add_subdirectory(tests/forwarding_loader)
add_executable(kiln_compile_kernels EXCLUDE_FROM_ALL benchmarks/isa/compile_kernels.cpp)
target_link_libraries(kiln_compile_kernels PRIVATE kiln_vulkan ${CMAKE_DL_LIBS})
