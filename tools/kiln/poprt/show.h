// The flags that print something in place of converting.
#pragma once

#include "lib/compiler/options/options.h"

namespace kiln::tool {

/// --show: as the file declares them, in PopRT's words, so it works on models that do not convert.
void showPorts(const std::string& path);
/// --show_io_stat: with the shapes that the options give.
void showPortBytes(const ConvertOptions& options);
void showPasses();

}  // namespace kiln::tool
