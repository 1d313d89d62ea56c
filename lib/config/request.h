// Reads the options of a conversion from --config_yaml, or from the JSON given to kiln_compile.
#pragma once

#include "lib/config/option_values.h"

namespace kiln {

/// The options of one conversion, before they are checked and typed.
struct Request {
  OptionValues whole;
  std::vector<OptionValues> parts;  ///< With model_fusion, each has all the options of one model.
};

/// `flags` override what the file says.
Request requestIn(const Setting& file, const OptionValues& flags = {});
/// Reads the file that the flags name, if any, and lets them override it.
Request withConfigFile(const OptionValues& flags);

}  // namespace kiln
