// Turns values of the kernel IR into shader instructions. Every schedule's loads and epilogues come from
// here.
#pragma once

#include "lib/schedule/emit/tensors.h"

namespace kiln::codegen {

/// One position at which values are computed.
struct Point {
  Bindings bindings{};
  Activity activity{};
  /// What has been computed for this point. A schedule puts the result of its reduction here.
  std::unordered_map<const Node*, Id> known{};

  /// The same position, with more variables set and nothing known.
  Point with(const Indices& variables, const Indices& values) const;
  /// The same, but what is known stays known.
  Point inside(const Indices& variables, const Indices& values) const;
};

class Emitter {
 public:
  Emitter(Builder& builder, Tensors& tensors, const Stage& kernel);
  Builder& builder() { return b_; }
  Tensors& tensors() { return tensors_; }

  Id emit(const Value& value, Point& point);
  Id emitAt(const Value& value, Point point) { return emit(value, point); }
  /// It is 0 where the point does not exist.
  Id emitOrZero(const Value& value, Point& point);

  /// From now on, `value` is `id` at every point.
  void define(const Value& value, Id id) { defined_[value.get()] = id; }
  /// Computes and defines the parts of the kernel that are only arithmetic on defined values, which keeps
  /// them out of loops.
  void defineWhatFollows();

  /// Computes a reduction for all the points in one nest of loops, and makes it known to each.
  void emitReduction(const Value& reduction, std::vector<Point>& points);
  /// The same, with at most `mostSteps` in one iteration.
  void emitReduction(const Value& reduction, std::vector<Point>& points, int64_t mostSteps);
  Variable declareAccumulator(const Value& reduction);
  void accumulate(const Value& reduction, Variable accumulator, Id term);
  /// The accumulator of a float matmul, which the user may have allowed to be float16.
  Variable declareSum(const Value& reduction);
  void multiplyAdd(Variable sum, Id left, Id right);
  Id finishSum(Variable sum);
  /// A hint for after a run of multiply-adds. It changes no value.
  void keepInStep(const std::vector<Variable>& sums);

  /// Computes the kernel's element and stores it, if `condition` holds.
  void emitResult(Point& point, Id condition);
  /// The same for each point that exists and is useful.
  void emitResults(std::vector<Point>& points);
  /// The same after a long matmul, in a block of their own.
  void emitResultsApart(std::vector<Point>& points);

 private:
  Id emitGuard(const Value& value, Point& point);
  Id emitLookup(const Value& value, Point& point);
  Id emitSearch(const Value& value, Point& point);
  Id emitWhile(const Value& value, Point& point);
  /// Computes the parts of a loop's body that do not depend on its variables, before the loop.
  void hoist(const Value& value, const Indices& variables, Point& point);
  Id compute(const Value& value, Point& point);

  Builder& b_;
  Tensors& tensors_;
  const Stage& kernel_;
  std::unordered_map<const Node*, Id> defined_;
};

}  // namespace kiln::codegen
