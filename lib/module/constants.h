#pragma once

#include "lib/module/description.h"

namespace kiln::module {

/// The bytes of a number, or of a nested list of them. Returns nothing unless they fill the type and the
/// shape.
std::optional<std::string> parseConstant(const Setting& setting, const Parameter& wanted);

}  // namespace kiln::module
