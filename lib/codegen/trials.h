// Bundles that run one kernel of a model under each of its candidate schedules, for a tuner to time.
#pragma once

#include "lib/codegen/compile.h"
#include "lib/lower/lower.h"
#include "lib/schedule/schedule.h"

namespace kiln {

struct Trial {
  std::string key;  ///< see `tuningKey`
  const Stage* kernel;
  codegen::Schedules candidates;
  double cost = 0;  ///< a guess, in operations, for all the kernels that have this key
};

class Trials {
 public:
  /// `sizes` are those of the inputs.
  Trials(const Ir& ir, const Target& target, const std::vector<StatePair>& states, SizeValues sizes);

  /// One for each distinct kernel that has a choice, and sizes that are known. The costliest come first.
  const std::vector<Trial>& all() const { return trials_; }
  /// It has no dynamic size, and a dispatch and an output for each candidate, in their order.
  Bundle compile(const Trial& trial);

 private:
  bool isKnown(const Expr& size) const;
  size_t firstSegmentThatCannotRun() const;
  void chooseStateSizes();

  const Target& target_;
  LoweredModel model_;
  SizeValues sizes_;
  std::vector<Trial> trials_;
};

}  // namespace kiln
