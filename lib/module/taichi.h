// Taichi's AOT modules for Vulkan. The shaders are taken as they are.
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/support/listener.h"

namespace kiln::module {

/// The content of a file of the module, by its name, if there is one.
using FileSource = std::function<std::optional<Buffer>(const std::string&)>;

/// Throws InputError, listing all that kiln cannot import. `inform` is told what is imported with limits.
Bundle importTaichi(const FileSource& files, const MessageSink& inform);

}  // namespace kiln::module
