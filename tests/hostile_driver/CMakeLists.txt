# A Vulkan layer, which tests/harness.py finds by the description beside it.
add_library(kiln_hostile_driver MODULE EXCLUDE_FROM_ALL layer.cpp rewrite.cpp)
target_include_directories(kiln_hostile_driver SYSTEM PRIVATE "${SPIRV_TOOLS_INCLUDE}")
set_target_properties(kiln_hostile_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
configure_file(layer.json layer.json COPYONLY)
add_dependencies(kiln_test_driver kiln_hostile_driver)
