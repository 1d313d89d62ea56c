# libkiln_runtime, and the layers that it shares with the compiler. It takes only zlib from the target's system.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

# Makes the target NAME, which shows copies of FOLDERS from where HEADER is found. They hold only headers, so the host's
# serve any toolchain, provided that nothing else in the host's include folder is seen.
function(kiln_headers name variable header)
  find_path(${variable} ${header} HINTS "${PROJECT_SOURCE_DIR}/.cache/env/include" CMAKE_FIND_ROOT_PATH_BOTH REQUIRED)
  foreach(folder IN LISTS ARGN)
    file(COPY "${${variable}}/${folder}" DESTINATION "${PROJECT_BINARY_DIR}/third_party/${name}")
  endforeach()
  add_library(${name} INTERFACE)
  target_include_directories(${name} SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/third_party/${name}")
endfunction()
kiln_headers(kiln_json KILN_JSON_INCLUDE nlohmann/json.hpp nlohmann)
kiln_headers(kiln_vulkan KILN_VULKAN_INCLUDE vulkan/vulkan_core.h vulkan vk_video)

kiln_layer(support lib/support)
kiln_layer(expr lib/expr)
kiln_layer(plan lib/plan)
kiln_layer(bundle lib/bundle kiln_json ZLIB::ZLIB)
kiln_layer(runtime lib/runtime ${CMAKE_DL_LIBS} Threads::Threads)
kiln_layer(vulkan_device backends/vulkan/device kiln_vulkan Threads::Threads)
set(runtime_layers support expr plan bundle runtime vulkan_device)
set(runtime_exports "${PROJECT_SOURCE_DIR}/lib/runtime/api/exports.map")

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

# It exports only the C API, and carries its own C++ library so that any toolchain's program can load it.
option(KILN_STATIC_CXX "Link the C++ library into libkiln_runtime" ON)
add_library(runtime SHARED)
set_target_properties(runtime PROPERTIES OUTPUT_NAME kiln_runtime BUILD_WITH_INSTALL_RPATH ON)
kiln_embed(runtime ${runtime_layers})
target_include_directories(runtime INTERFACE "${PROJECT_SOURCE_DIR}/include")
target_link_options(runtime PRIVATE $<$<BOOL:${KILN_STATIC_CXX}>:-static-libstdc++> LINKER:--gc-sections
                    $<$<NOT:$<BOOL:${KILN_LIBFUZZER}>>:LINKER:--no-undefined>
                    $<$<CONFIG:Release>:LINKER:--strip-debug> "LINKER:--version-script=${runtime_exports}")

if(KILN_RUNTIME_ONLY)
  install(TARGETS runtime LIBRARY DESTINATION lib)
  install(FILES include/kiln/runtime.h include/kiln/runtime.hpp include/kiln/runtime_vulkan.h DESTINATION include/kiln)
endif()
