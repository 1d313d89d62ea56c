// Turns the text of options into their typed form.
#pragma once

#include "lib/compiler/options/options.h"
#include "lib/config/option_values.h"

namespace kiln {

/// Throws one UsageError that names every option which is refused, with its alternative.
void refuseUnsupported(const OptionValues& values);

/// Plugins must be loaded by now. `model` stands in for input_model, if it is given. Unless `writesByDefault`
/// is set, the export and the tuning file are written only if an option says where. Whatever has no effect is
/// added to `ignored`.
JobOptions readOptions(OptionValues values, const std::optional<ModelSource>& model, bool writesByDefault,
                       Strings& ignored);

}  // namespace kiln
