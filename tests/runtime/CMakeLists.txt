# The runtime's code is linked in, and not loaded, so that a test can fail its allocations.
kiln_headers(kiln_doctest KILN_DOCTEST_INCLUDE doctest/doctest.h doctest)
add_executable(kiln_runtime_tests EXCLUDE_FROM_ALL application.cpp endurance_test.cpp files_test.cpp sharing_test.cpp)
kiln_embed(kiln_runtime_tests ${runtime_layers})
target_link_libraries(kiln_runtime_tests PRIVATE kiln_vulkan kiln_doctest)
target_compile_options(kiln_runtime_tests PRIVATE -Wno-missing-field-initializers)

# The same code with no back end, which the test supplies.
add_executable(kiln_fake_device_tests EXCLUDE_FROM_ALL fake_device_test.cpp ../unit/main.cpp)
kiln_embed(kiln_fake_device_tests ${common_layers})
target_link_libraries(kiln_fake_device_tests PRIVATE kiln_doctest)
add_dependencies(kiln_runtime_tests kiln_fake_device_tests)

if(WIN32)
  target_link_options(kiln_runtime_tests PRIVATE LINKER:--wrap=_Znwy -static)
  target_link_options(kiln_fake_device_tests PRIVATE -static)
else()
  # Exported, its copies of the standard templates would bring those failures into the driver and the layers.
  target_link_options(kiln_runtime_tests PRIVATE LINKER:--wrap=_Znwm "LINKER:--version-script=${runtime_exports}")
endif()
