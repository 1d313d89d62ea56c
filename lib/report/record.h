// What happened to one model, for the logs and for a report.
#pragma once

#include "lib/onnx/import.h"
#include "lib/verify/diagnosis.h"

namespace kiln {

/// The number of operators of each type, over all graphs.
using OperatorCounts = std::map<std::string, int64_t>;

OperatorCounts countOperators(const Ir& ir);
int64_t totalOf(const OperatorCounts& counts);
/// Returns a line of totals, and a line for each type whose count changed.
std::string describeChange(OperatorCounts before, OperatorCounts after);

struct ModelRecord {
  struct Entry {
    TransformStep step;
    OperatorCounts operators;  ///< They are counted after the step.
    double milliseconds;
  };

  ModelSource source;
  Strings dataFiles;
  int64_t opset = 0;
  std::vector<Entry> steps;
  std::vector<std::pair<std::string, OperatorCounts>> checkpoints;
  std::vector<OutputCheck> checks;
  double tolerance = 0;

  bool passesChecks() const;
};

}  // namespace kiln
