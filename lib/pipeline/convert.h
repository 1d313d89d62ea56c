#pragma once

#include <functional>

#include "kiln/pipeline/options.h"

namespace kiln {

/// Registers what is built in, and then what the libraries hold.
void loadPlugins(const Strings& paths);

/// The main job: imports, transforms, and writes every output or none. `report` is told what is going on.
/// Returns the paths written.
Strings convert(const ConvertOptions& options, const std::function<void(const std::string&)>& report);

}  // namespace kiln
