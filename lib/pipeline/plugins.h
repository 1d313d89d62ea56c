#pragma once

#include <string>

namespace kiln {

/// Loads a shared library, which registers things from its static initialisers. It is never unloaded, and
/// loading it again does nothing. Throws Error if it cannot be loaded, clashes, or registers nothing.
void loadPlugin(const std::string& path);

}  // namespace kiln
