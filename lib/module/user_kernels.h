// The fields and the GLSL kernels of a description.
#pragma once

#include "lib/pipeline/settings.h"
#include "lib/schedule/target.h"

namespace kiln::module {

/// `path` is the description's own. The fields are in the result's only storage.
Bundle compileUserKernels(const Setting& description, const std::string& path, const vulkan::Target& target);

}  // namespace kiln::module
