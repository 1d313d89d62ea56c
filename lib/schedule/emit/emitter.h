// Writes values of the kernel IR as GLSL. Every schedule's loaders and epilogues come from here.
#pragma once

#include "lib/schedule/emit/buffers.h"

namespace kiln::vulkan {

/// One position at which values are computed.
struct Point {
  Bindings bindings{};
  Activity activity{};
  /// What has been written for this point. A schedule puts the result of its reduction here.
  std::unordered_map<const Node*, Code> known{};

  /// The same position, with more variables set and nothing known.
  Point with(const Indices& variables, const Indices& values) const;
};

class Emitter {
 public:
  Emitter(Shader& shader, Buffers& buffers, bool sumsInHalf)
      : shader_(shader), buffers_(buffers), sumsInHalf_(sumsInHalf) {}
  Shader& shader() { return shader_; }

  Code emit(const Value& value, Point& point);
  Code emitAt(const Value& value, Point point) { return emit(value, point); }

  /// A float that is 0 where the point does not exist.
  std::string emitOrZero(const Value& value, Point& point);

  /// From now on, `value` is `code` at every point.
  void define(const Value& value, Code code) { defined_[value.get()] = std::move(code); }
  /// Computes and defines what in `body` is only arithmetic on defined values, which keeps it out of loops.
  void defineWhatFollows(const Value& body);

  /// Computes a reduction for all the points in one nest of loops, and makes it known to each.
  void emitReduction(const Value& reduction, std::vector<Point>& points);
  /// With at most `mostSteps` in one iteration.
  void emitReduction(const Value& reduction, std::vector<Point>& points, int64_t mostSteps);
  std::string declareAccumulator(const Value& reduction);
  void accumulate(const Value& reduction, const std::string& accumulator, const std::string& term);
  /// The same for a contraction of reals, which may be summed in half.
  std::string declareSum(const Value& reduction);
  void multiplyAdd(const std::string& sum, const std::string& left, const std::string& right);
  std::string finishSum(const std::string& sum);
  /// For float sums, after a run of multiply-adds. It changes no value.
  void keepInStep(const Strings& sums);

  /// Computes the kernel's element and stores it, if `condition` holds.
  void emitResult(const Stage& kernel, Point& point, const Code& condition);
  /// The same for each point that exists and is useful.
  void emitResults(const Stage& kernel, std::vector<Point>& points);
  /// The same after a long product. With both in one basic block, LLVM compiles 20 times slower.
  void emitResultsApart(const Stage& kernel, std::vector<Point>& points);

 private:
  Code emitGuard(const Value& value, Point& point);
  Code emitLookup(const Value& value, Point& point);
  Code emitSearch(const Value& value, const Point& point);
  std::string emitFloatOperation(const Value& value, Strings operands);
  Code compute(const Value& value, Point& point);

  Shader& shader_;
  Buffers& buffers_;
  bool sumsInHalf_;
  std::unordered_map<const Node*, Code> defined_;
};

}  // namespace kiln::vulkan
