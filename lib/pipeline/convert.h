#pragma once

#include "kiln/pipeline/tuner.h"

namespace kiln {

/// Registers what is built in, and then what the libraries hold.
void loadPlugins(const Strings& paths);

/// What a conversion needs of the program around it.
struct ConvertServices {
  Report report;       ///< is told what is going on
  Report print;        ///< is given the results of a check
  Executor execute;    ///< for a check
  Loader load;         ///< for tuning
  std::string device;  ///< the name of the one that `load` uses
};

/// The main job: imports, transforms, checks if asked to, and writes every output or none. Returns the paths
/// written, or nothing if the check failed.
std::optional<Strings> convert(const ConvertOptions& options, const ConvertServices& services);

}  // namespace kiln
