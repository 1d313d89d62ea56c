#pragma once

#include <cstddef>

/// Opens a window through GLFW, and shows the simulation there. Escape closes it.
void showInWindow(size_t device, int frames);
