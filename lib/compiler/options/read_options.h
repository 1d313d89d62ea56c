#pragma once

#include "lib/compiler/options/options.h"
#include "lib/config/option_values.h"

namespace kiln::tool {

/// Throws one UsageError that names every flag which is refused, with its alternative.
void refuseUnsupported(const OptionValues& values);

/// What the values ask of the pipeline. The target may still be "native". Plugins must be loaded by now.
/// `ignored` gains whatever has no effect.
ConvertOptions convertOptionsFrom(OptionValues values, Strings& ignored);

}  // namespace kiln::tool
