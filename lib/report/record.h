// What happened to one model, for the logs and for a report.
#pragma once

#include "lib/verify/check.h"

namespace kiln {

/// By type, in all graphs.
using OperatorCounts = std::map<std::string, int64_t>;

OperatorCounts countOperators(const Ir& ir);
int64_t totalOf(const OperatorCounts& counts);
/// A line of totals, and one for each type that changed.
std::string describeChange(OperatorCounts before, OperatorCounts after);

struct ModelRecord {
  struct Step {
    Progress progress;
    Checkpoint checkpoint;     ///< the one that it leads to, or runs at
    OperatorCounts operators;  ///< after it
    double milliseconds;
  };

  std::string path;
  Strings dataFiles;
  int64_t opset = 0;
  std::vector<Step> steps;
  std::map<Checkpoint, OperatorCounts> checkpoints;
  std::vector<OutputCheck> checks;
  std::optional<double> tolerance;  ///< if it was checked
};

/// Makes the hooks fill in the record's steps and checkpoints, besides what they do already.
void recordStages(const Ir& ir, ModelRecord& record, StageHooks& hooks);

}  // namespace kiln
