// What the passes that merge one stage into another share. Private to this folder.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "lib/lower/lower.h"

namespace kiln {

/// Whether one shader can have this body: it takes few enough buffers and sizes, and is not too long.
bool fitsInKernel(const Stage& kernel, const Value& body, const BindingLimits& limits);

/// `body` with the loads of `stage` replaced by what it computes. Loads of one position share their nodes.
Value inlined(const Stage& stage, const Value& body);

/// The opposite of `inlined`: a new stage that holds `value` for every value of the `variables`.
Stage& tabulated(const Value& value, const Indices& variables, Program& program);

/// The position at which `value` loads `stage`, unless there are several.
std::optional<Indices> onlyPosition(const Value& value, const Stage& stage);

/// Which kernels load which, while kernels are being merged.
class Readers {
 public:
  explicit Readers(const std::vector<Stage*>& kernels = {});

  /// Records that `kernel` loads what `value` loads.
  void add(Stage& kernel, const Value& value);
  /// Returns the kernels that may load `stage`, and forgets them. A pinned stage has none.
  std::vector<Stage*> take(const Stage& stage) { return std::move(readers_[&stage]); }

  /// The kernel that `stage` exists for, or null if it must be stored anyway.
  Stage* only(const Stage& stage) const;
  /// Records that `kernel` now computes `stage` itself.
  void merge(const Stage& stage, Stage& kernel);
  void removeMerged(std::vector<Stage*>& kernels) const;

 private:
  std::unordered_map<const Stage*, std::vector<Stage*>> readers_;
  std::unordered_set<const Stage*> merged_;
};

}  // namespace kiln
