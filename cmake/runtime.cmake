# libkiln_runtime, and the layers that it shares with the compiler. It takes only zlib from the target's system.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

# Makes the target NAME, which shows FOLDERS from where HEADER is found. They hold only headers, so the host's
# serve any toolchain, provided that nothing else in the host's include folder is seen.
function(kiln_headers name variable header)
  find_path(${variable} ${header} HINTS "${PROJECT_SOURCE_DIR}/.cache/env/include" CMAKE_FIND_ROOT_PATH_BOTH REQUIRED)
  foreach(folder IN LISTS ARGN)
    kiln_link("${${variable}}/${folder}" "outside/${name}/${folder}")
  endforeach()
  add_library(${name} INTERFACE)
  target_include_directories(${name} SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/outside/${name}")
endfunction()
kiln_headers(kiln_json KILN_JSON_INCLUDE nlohmann/json.hpp nlohmann)
kiln_headers(kiln_vulkan KILN_VULKAN_INCLUDE vulkan/vulkan_core.h vulkan vk_video)

kiln_layer(support lib/support PUBLIC_HEADERS)
kiln_layer(expr lib/expr PUBLIC_HEADERS DEPENDS kiln_support)
kiln_layer(bundle lib/bundle DEPENDS kiln_expr PRIVATE kiln_json ZLIB::ZLIB)
kiln_layer(runtime backends/vulkan/runtime DEPENDS kiln_bundle PRIVATE kiln_vulkan ${CMAKE_DL_LIBS} Threads::Threads)

set(runtime_folder "${PROJECT_SOURCE_DIR}/backends/vulkan/runtime")
set(runtime_headers runtime.h runtime.hpp runtime_vulkan.h)
target_include_directories(kiln_runtime PRIVATE "${runtime_folder}/include")
foreach(header IN LISTS runtime_headers)
  kiln_link("${runtime_folder}/include/kiln/${header}" "include/kiln/${header}")
endforeach()

# Applications ship this code, and little of their time goes to it.
foreach(layer bundle runtime)
  target_compile_options(kiln_${layer} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()

# It exports only the C API, and carries its own C++ library so that any toolchain's program can load it.
option(KILN_STATIC_CXX "Link the C++ library into libkiln_runtime" ON)
add_library(runtime SHARED)
set_target_properties(runtime PROPERTIES OUTPUT_NAME kiln_runtime BUILD_WITH_INSTALL_RPATH ON)
kiln_embed(runtime support expr bundle runtime)
target_include_directories(runtime INTERFACE "${runtime_folder}/include")
target_link_options(runtime PRIVATE $<$<BOOL:${KILN_STATIC_CXX}>:-static-libstdc++> LINKER:--gc-sections
                    $<$<NOT:$<BOOL:${KILN_LIBFUZZER}>>:LINKER:--no-undefined>
                    $<$<CONFIG:Release>:LINKER:--strip-debug> "LINKER:--version-script=${runtime_folder}/exports.map")

if(KILN_RUNTIME_ONLY)
  list(TRANSFORM runtime_headers PREPEND "${runtime_folder}/include/kiln/")
  install(TARGETS runtime LIBRARY DESTINATION lib)
  install(FILES ${runtime_headers} DESTINATION include/kiln)
endif()
