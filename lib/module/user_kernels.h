// The fields and the GLSL kernels of a description.
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/config/settings.h"

namespace kiln::module {

/// `path` is the description's own. The fields are in the result's only storage.
Bundle compileUserKernels(const Setting& description, const std::string& path, const Target& target);

}  // namespace kiln::module
