// --run
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/compiler/options/options.h"
#include "lib/report/json.h"

namespace kiln::tool {

struct TrialRun {
  Json timing;
  SizeValues sizes;
  std::vector<double> stepTimes;  ///< if the options keep a record
};

/// Times one of the bundle's models on seeded inputs, and prints the figures under PopRT's labels.
TrialRun runOnSeededInputs(const Bundle& bundle, const Plan& plan, const ConvertOptions& options,
                           size_t device);

}  // namespace kiln::tool
