// The main job: import, transform, export, compile, and check if asked to.
#pragma once

#include "lib/report/record.h"
#include "lib/tune/tuner.h"

namespace kiln {

/// In their order.
enum class Phase : uint8_t { Import, Transform, Export, Tune, Compile, Check, Run, Write };

/// What a conversion needs of the program around it.
struct ConvertServices {
  Report report;                     ///< is told what is going on
  Report warn;                       ///< is told what may surprise
  Report print;                      ///< is given the results of a check
  std::function<void(Phase)> begin;  ///< is told when the next phase starts
  Executor execute;                  ///< for a check
  Loader load;                       ///< for tuning
  std::string device;                ///< the name of the one that `load` uses
};

struct Conversion {
  std::vector<ModelRecord> models;
  std::optional<Bundle> bundle;  ///< if the options called for one

  bool passesChecks() const;
};

/// Adds the outputs to `files`, which the caller commits if the checks pass. Plugins must be loaded by now.
Conversion convert(const ConvertOptions& options, const ConvertServices& services, OutputFiles& files);

/// PopRT's model_fusion: one bundle with the models graph0, graph1, ... and one export that has them side by
/// side, where `whole` says. A part is also exported alone if it names an output model.
Conversion convertTogether(const ConvertOptions& whole, const std::vector<ConvertOptions>& parts,
                           const ConvertServices& services, OutputFiles& files);

}  // namespace kiln
