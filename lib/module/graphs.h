#pragma once

#include "lib/bundle/bundle.h"
#include "lib/config/settings.h"

namespace kiln::module {

/// Reads a graph of a description, and checks its calls against what the bundle has so far.
ComputeGraph parseGraph(const std::string& name, const Setting& setting, const Bundle& bundle);

}  // namespace kiln::module
