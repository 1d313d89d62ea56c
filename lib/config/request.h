// --config_yaml
#pragma once

#include "lib/config/option_values.h"

namespace kiln::tool {

/// The options of one conversion, from wherever they came.
struct Request {
  OptionValues whole;
  std::vector<OptionValues> parts;  ///< with model_fusion, all that applies to each model
};

/// Reads the file that the flags name, if any, and lets them override it.
Request withConfigFile(const OptionValues& flags);

}  // namespace kiln::tool
