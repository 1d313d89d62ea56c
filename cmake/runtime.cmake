# libkiln_runtime, and the layers that it shares with the compiler. It takes only zlib from the target's system.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

set(host_headers "${PROJECT_SOURCE_DIR}/.cache/env/include")

# Makes the target NAME, which shows copies of FOLDERS from where HEADER is found. They hold only headers, so the host's
# serve any toolchain, provided that nothing else in the host's include folder is seen.
function(kiln_headers name variable header)
  find_path(${variable} ${header} HINTS "${host_headers}" CMAKE_FIND_ROOT_PATH_BOTH REQUIRED)
  foreach(folder IN LISTS ARGN)
    file(COPY "${${variable}}/${folder}" DESTINATION "${PROJECT_BINARY_DIR}/third_party/${name}")
  endforeach()
  add_library(${name} INTERFACE)
  target_include_directories(${name} SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/third_party/${name}")
endfunction()
kiln_headers(kiln_json KILN_JSON_INCLUDE nlohmann/json.hpp nlohmann)

kiln_layer(support lib/support)
kiln_layer(expr lib/expr)
kiln_layer(plan lib/plan)
kiln_layer(bundle lib/bundle kiln_json ZLIB::ZLIB)
kiln_layer(runtime lib/runtime ${CMAKE_DL_LIBS} Threads::Threads)
set(common_layers support expr plan bundle runtime)

add_library(kiln_devices OBJECT backends/devices.cpp)
target_link_libraries(kiln_devices PUBLIC kiln_includes)
set(runtime_layers ${common_layers} devices)
if(NOT EMSCRIPTEN)
  kiln_headers(kiln_vulkan KILN_VULKAN_INCLUDE vulkan/vulkan_core.h vulkan vk_video)
  kiln_layer(vulkan_device backends/vulkan/device kiln_vulkan Threads::Threads)
  target_link_libraries(kiln_devices PRIVATE kiln_vulkan)
  list(APPEND runtime_layers vulkan_device)
  find_path(KILN_WEBGPU_INCLUDE wgpu.h HINTS "${host_headers}" CMAKE_FIND_ROOT_PATH_BOTH)
endif()
# Emscripten has its own header. Elsewhere, a build that does not find wgpu-native's has only Vulkan.
if(EMSCRIPTEN OR KILN_WEBGPU_INCLUDE)
  kiln_layer(webgpu_device backends/webgpu/device)
  # WebGPU's structures are mostly zeros.
  target_compile_options(kiln_webgpu_device PRIVATE -Wno-missing-field-initializers)
  target_compile_definitions(kiln_devices PRIVATE KILN_WEBGPU)
  list(APPEND runtime_layers webgpu_device)
  if(NOT EMSCRIPTEN)
    kiln_headers(kiln_webgpu KILN_WEBGPU_INCLUDE wgpu.h wgpu.h webgpu.h)
    target_link_libraries(kiln_webgpu_device PRIVATE kiln_webgpu)
  endif()
endif()

# Applications ship this code, and little of their time goes to it. The compiler spends much of its time in the rest of
# support and expr, so those are made small only in a build without it.
set(small $<$<CONFIG:Release>:-Os>)
foreach(layer IN LISTS runtime_layers)
  if(KILN_RUNTIME_ONLY OR NOT layer MATCHES "support|expr")
    target_compile_options(kiln_${layer} PRIVATE ${small})
  endif()
endforeach()
set_source_files_properties(lib/support/files/files_posix.cpp lib/support/files/output_files_posix.cpp
                            lib/support/parallel.cpp lib/support/buffer.cpp
                            lib/support/text.cpp lib/expr/size_names.cpp PROPERTIES COMPILE_OPTIONS ${small})
# Every weight that is laid out at load passes through this file's loops.
set_source_files_properties(lib/plan/weight.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

if(EMSCRIPTEN)
  add_subdirectory(bindings/javascript)
  return()
endif()

# It exports only the C API, and carries its own C++ library so that any toolchain's program can load it.
option(KILN_STATIC_CXX "Link the C++ library into libkiln_runtime" ON)
add_library(runtime SHARED)
set_target_properties(runtime PROPERTIES OUTPUT_NAME kiln_runtime BUILD_WITH_INSTALL_RPATH ON)
kiln_embed(runtime ${runtime_layers})
target_include_directories(runtime INTERFACE "${PROJECT_SOURCE_DIR}/include")
set(runtime_headers include/kiln/runtime.h include/kiln/runtime_vulkan.h)
set(runtime_exports "${PROJECT_SOURCE_DIR}/lib/runtime/api/exports.map")

if(WIN32)
  set(exports "EXPORTS\n")
  foreach(header IN LISTS runtime_headers)
    file(READ "${header}" declarations)
    string(REGEX MATCHALL "kiln_[a-z_]+\\(" names "${declarations}")
    list(TRANSFORM names REPLACE "\\(" "\n")
    string(APPEND exports ${names})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
  endforeach()
  file(CONFIGURE OUTPUT exports.def CONTENT "${exports}")
  target_sources(runtime PRIVATE "${PROJECT_BINARY_DIR}/exports.def")
  set_target_properties(runtime PROPERTIES PREFIX "")
  target_link_options(runtime PRIVATE $<$<BOOL:${KILN_STATIC_CXX}>:-static> LINKER:--gc-sections)
elseif(APPLE)
  list(TRANSFORM runtime_layers PREPEND kiln_ OUTPUT_VARIABLE targets)
  set_target_properties(${targets} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_link_options(runtime PRIVATE LINKER:-dead_strip)
else()
  target_link_options(runtime PRIVATE $<$<BOOL:${KILN_STATIC_CXX}>:-static-libstdc++> LINKER:--gc-sections
                      $<$<NOT:$<BOOL:${KILN_LIBFUZZER}>>:LINKER:--no-undefined>
                      $<$<CONFIG:Release>:LINKER:--strip-debug> "LINKER:--version-script=${runtime_exports}")
endif()

if(KILN_RUNTIME_ONLY)
  install(TARGETS runtime RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
  install(FILES ${runtime_headers} include/kiln/runtime.hpp DESTINATION include/kiln)
endif()
