// Taichi's AOT modules for Vulkan. The shaders are taken as they are.
#pragma once

#include "lib/bundle/bundle.h"

namespace kiln::module {

/// The content of a file of the module, by its name, if there is one.
using FileSource = std::function<std::optional<Buffer>(const std::string&)>;

/// Throws InputError, listing all that kiln cannot take. `report` is told of what it takes with a limit.
Bundle importTaichi(const FileSource& files, const std::function<void(const std::string&)>& report);

}  // namespace kiln::module
