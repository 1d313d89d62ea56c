# Part of kiln's own build. The demo uses only the runtime's public headers.
find_package(PNG REQUIRED)
find_package(glfw3 CONFIG REQUIRED)
find_program(GLSLC glslc REQUIRED)

add_custom_command(OUTPUT module.kiln.inc BYPRODUCTS module.kiln
                   COMMAND kiln module "${CMAKE_CURRENT_SOURCE_DIR}/module.yaml" --target mobile --output module.kiln
                   COMMAND "${CMAKE_COMMAND}" -DINPUT=module.kiln -P "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake"
                   DEPENDS kiln module.yaml assemble.comp push_corners.comp cell.glsl embed.cmake VERBATIM)
foreach(shader scene.vert scene.frag)
  add_custom_command(OUTPUT ${shader}.inc DEPENDS ${shader} VERBATIM
                     COMMAND "${GLSLC}" -mfmt=num "${CMAKE_CURRENT_SOURCE_DIR}/${shader}" -o ${shader}.inc)
endforeach()

add_executable(kiln_fem_demo main.cpp desktop_window.cpp mesh.cpp renderer.cpp screen.cpp simulation.cpp
               module.kiln.inc scene.vert.inc scene.frag.inc)
target_include_directories(kiln_fem_demo PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(kiln_fem_demo PRIVATE runtime kiln_vulkan CLI11::CLI11 PNG::PNG glfw)
# Vulkan's structures are mostly zeros.
target_compile_options(kiln_fem_demo PRIVATE -Wno-missing-field-initializers)
