// The registries of operators, patterns and transforms are the compiler's only global state.
#pragma once

#include <shared_mutex>
#include <string>
#include <vector>

namespace kiln {

/// Registers what is built in, and then what the libraries hold. A library is never unloaded, so it affects
/// every later compilation. Throws Error if one cannot be loaded, clashes, or registers nothing.
void loadPlugins(const std::vector<std::string>& paths);

/// Keeps other threads from loading a new plugin while the registries are read. A thread must not take the
/// lock twice, or load a plugin while it holds it.
[[nodiscard]] std::shared_lock<std::shared_mutex> lockRegistries();

}  // namespace kiln
