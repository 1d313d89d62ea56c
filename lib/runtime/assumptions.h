// A decoder's sizes grow with each token. So its commands are recorded with room for larger ones, and are
// replayed for as long as all that the recording took for granted still holds.
#pragma once

#include "lib/plan/plan.h"

namespace kiln::runtime {

/// The sizes to leave room for, if they go on growing as they did from `before` to `now`. Returns none unless
/// the plan is a decoder's.
SizeValues foreseeSizes(const Plan& plan, const SizeValues& before, const SizeValues& now);

class Assumptions {
 public:
  /// Starts again for a new recording. Only the sizes that are different in `later` may change after it.
  void reset(const SizeValues& now, const SizeValues& later);

  /// The commands are right only while `size` is in `range`.
  void add(const Expr& size, Range range);
  /// Returns how much to set aside for a size that now has `value`, and notes that it must not pass that.
  int64_t roomFor(const Expr& size, int64_t value);
  /// Whether the size can change at all, and can then be found from the sizes of a run.
  bool isFollowed(const Expr& size);

  bool holdFor(const SizeValues& sizes, NamedValues& known) const;

 private:
  SizeValues now_;
  SizeValues later_;
  NamedValues knownLater_;
  std::vector<Expr> changing_;
  std::map<Expr, Range> ranges_;
};

}  // namespace kiln::runtime
