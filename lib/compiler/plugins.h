#pragma once

#include <string>
#include <vector>

namespace kiln {

/// Registers what is built in, and then what the libraries hold. A library is never unloaded, and loading it
/// again does nothing. Throws Error if one cannot be loaded, clashes, or registers nothing.
void loadPlugins(const std::vector<std::string>& paths);

}  // namespace kiln
