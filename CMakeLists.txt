cmake_minimum_required(VERSION 3.25)
project(kiln LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Werror -ffunction-sections -fdata-sections -fno-semantic-interposition)
include(cmake/layers.cmake)

find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(VulkanHeaders CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_library(SHADERC_LIBRARY NAMES shaderc_shared shaderc REQUIRED)

# A layer may depend only on layers above it.
kiln_layer(support lib/support PUBLIC_HEADERS)
kiln_layer(expr lib/expr PUBLIC_HEADERS DEPENDS kiln_support)
kiln_layer(bundle lib/bundle DEPENDS kiln_expr PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
kiln_layer(kernel lib/kernel PUBLIC_HEADERS DEPENDS kiln_expr)
kiln_layer(ir lib/ir PUBLIC_HEADERS DEPENDS kiln_kernel)
kiln_layer(ops lib/ops DEPENDS kiln_ir)
kiln_layer(onnx lib/onnx DEPENDS kiln_ops PRIVATE ONNX::onnx)
kiln_layer(transforms transforms DEPENDS kiln_ops)
kiln_layer(lower lib/lower DEPENDS kiln_ir)
kiln_layer(codegen backends/vulkan/codegen DEPENDS kiln_lower kiln_bundle PRIVATE ${SHADERC_LIBRARY} Threads::Threads)
kiln_layer(runtime backends/vulkan/runtime DEPENDS kiln_bundle PRIVATE Vulkan::Headers ${CMAKE_DL_LIBS} Threads::Threads)
kiln_layer(popart lib/popart DEPENDS kiln_ir)
kiln_layer(pipeline lib/pipeline DEPENDS kiln_onnx kiln_transforms kiln_codegen PRIVATE ${CMAKE_DL_LIBS})
kiln_layer(tool tools/kiln PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog)

# GCC takes any reference returned from a call with a temporary argument to dangle; stages belong to the program.
target_compile_options(kiln_ops PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-dangling-reference>)

kiln_link(backends/vulkan/runtime/runtime.h layers/c_api/kiln/runtime.h)
kiln_link(backends/vulkan/runtime/runtime.h include/kiln/runtime.h)
include(cmake/popart_headers.cmake)
kiln_link(cmake/kiln-config.cmake lib/cmake/kiln/kiln-config.cmake)
target_include_directories(kiln_runtime PRIVATE "${PROJECT_BINARY_DIR}/layers/c_api")
target_include_directories(kiln_popart PRIVATE lib/popart/include)

# libkiln.so is the compiler. Plugins and the executable share it, so a process has one registry.
add_library(compiler SHARED)
set_target_properties(compiler PROPERTIES OUTPUT_NAME kiln)
kiln_embed(compiler support expr bundle kernel ir ops onnx transforms lower codegen pipeline)
target_include_directories(compiler INTERFACE $<TARGET_PROPERTY:kiln_pipeline,INTERFACE_INCLUDE_DIRECTORIES>)

add_library(popart SHARED)
kiln_embed(popart popart)
target_link_libraries(popart PRIVATE compiler)

# The runtime carries its own C++ library and exports only the C API, so any toolchain's program can load it.
add_library(runtime SHARED)
set_target_properties(runtime PROPERTIES OUTPUT_NAME kiln_runtime)
kiln_embed(runtime support expr bundle runtime)
target_include_directories(runtime INTERFACE "${PROJECT_BINARY_DIR}/layers/c_api")
target_link_options(runtime PRIVATE -static-libstdc++ LINKER:--gc-sections,--no-undefined,--strip-debug
                    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/backends/vulkan/runtime/exports.map")

# The executable loads libpopart itself, so a plugin finds it without a search path.
add_executable(kiln tools/kiln/main.cpp)
target_link_libraries(kiln_tool PUBLIC compiler runtime)
kiln_embed(kiln tool)
target_link_libraries(kiln PRIVATE -Wl,--push-state,--no-as-needed popart -Wl,--pop-state)

# The runtime falls back to the loader and the driver in lib/kiln. The driver needs the environment's C++
# library, which an application linked by `kiln config` finds in lib.
foreach(library kiln/libvulkan.so.1 kiln/libvulkan_lvp.so libstdc++.so.6)
  cmake_path(GET library FILENAME name)
  find_file(found_${name} ${name} PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES lib NO_DEFAULT_PATH)
  if(found_${name})
    kiln_link("${found_${name}}" lib/${library})
  endif()
endforeach()

find_package(doctest CONFIG REQUIRED)
file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/*.cpp)
add_executable(kiln_unit_tests EXCLUDE_FROM_ALL ${unit_tests})
target_link_libraries(kiln_unit_tests PRIVATE compiler runtime doctest::doctest Threads::Threads)
add_executable(kiln_test_driver EXCLUDE_FROM_ALL tests/driver.cpp)
target_link_libraries(kiln_test_driver PRIVATE kiln_tool)
