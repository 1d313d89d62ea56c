# Tests preload it, and it then answers to the name of Vulkan's loader.
add_library(kiln_forwarding_loader SHARED EXCLUDE_FROM_ALL loader.cpp)
set_target_properties(kiln_forwarding_loader PROPERTIES OUTPUT_NAME vulkan SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(kiln_forwarding_loader PRIVATE kiln_vulkan ${CMAKE_DL_LIBS})
add_dependencies(kiln_test_driver kiln_forwarding_loader)
