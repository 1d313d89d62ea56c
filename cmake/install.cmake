# What `cmake --install` and scripts/package lay out. The build folder has the same bin, include and lib.
include(CMakePackageConfigHelpers)
file(REMOVE "${PROJECT_BINARY_DIR}/lib/cmake/kiln/kiln-config.cmake")
configure_file(cmake/kiln-config.cmake lib/cmake/kiln/kiln-config.cmake COPYONLY)
write_basic_package_version_file(lib/cmake/kiln/kiln-config-version.cmake COMPATIBILITY AnyNewerVersion)

function(kiln_pkg_config package library description)
  configure_file(cmake/kiln.pc.in lib/pkgconfig/${package}.pc @ONLY)
endfunction()
kiln_pkg_config(kiln kiln "The compiler, for plugins in C++20 and for programs that call kiln_compile")
kiln_pkg_config(kiln-popart popart "PopART's interface, for plugins written against it")
kiln_pkg_config(kiln-runtime kiln_runtime "Runs bundles on a Vulkan or WebGPU device")

install(TARGETS kiln compiler popart provider runtime RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(FILES cmake/kiln-config.cmake "${PROJECT_BINARY_DIR}/lib/cmake/kiln/kiln-config-version.cmake"
        DESTINATION lib/cmake/kiln)
install(DIRECTORY "${PROJECT_BINARY_DIR}/lib/pkgconfig" DESTINATION lib)
install(DIRECTORY "${PROJECT_BINARY_DIR}/include" DESTINATION .)
install(FILES README.md DESTINATION share/kiln)
install(DIRECTORY docs examples python DESTINATION share/kiln
        REGEX "/(python/build|__pycache__|[^/]*egg-info)$" EXCLUDE)
install(DIRECTORY models/digits DESTINATION share/kiln/models)

find_program(KILN_PATCHELF patchelf)
configure_file(cmake/install_linked_files.cmake.in install_linked_files.cmake @ONLY)
install(SCRIPT "${PROJECT_BINARY_DIR}/install_linked_files.cmake")

# lavapipe is too large to copy, so an installation falls back to it only while the build's environment lasts.
if(found_libvulkan_lvp.so)
  install(FILES "${PROJECT_BINARY_DIR}/lib/kiln/libvulkan_lvp.so" "${PROJECT_BINARY_DIR}/lib/kiln/lavapipe.json"
          DESTINATION lib/kiln COMPONENT fallback_driver)
endif()
