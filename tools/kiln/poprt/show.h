// The flags that print something, in PopRT's words, instead of converting.
#pragma once

#include "lib/compiler/options/options.h"

namespace kiln::tool {

/// Implements --show. It reads only the file's declarations, so it works on models that do not convert.
void showPorts(const std::string& path);
/// Implements --show_io_stat, with the shapes that the options give.
void showPortBytes(const JobOptions& options);
void showPasses();

}  // namespace kiln::tool
