# The FEM demo as a native activity. KILN_DEMO_ASSETS is the folder of the bundle and the shaders.
set(fem "${PROJECT_SOURCE_DIR}/examples/fem")
add_library(kiln_fem SHARED main_android.cpp ${fem}/mesh.cpp ${fem}/renderer.cpp ${fem}/screen.cpp ${fem}/simulation.cpp)
target_include_directories(kiln_fem PRIVATE "${fem}" "${KILN_DEMO_ASSETS}")
target_link_libraries(kiln_fem PRIVATE runtime kiln_vulkan android log)
target_compile_options(kiln_fem PRIVATE -Wno-missing-field-initializers)
