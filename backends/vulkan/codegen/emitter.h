// Writes values of the kernel IR as GLSL. Every schedule's loaders and epilogues come from here.
#pragma once

#include "kiln/codegen/buffers.h"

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

  /// Computes a reduction for all the points in one nest of loops, and makes it known to each.
  void emitReduction(const Value& reduction, std::vector<Point>& points);
  std::string declareAccumulator(const Value& reduction);
  void accumulate(const Value& reduction, const std::string& accumulator, const std::string& term);
  /// The same for a contraction of reals, which may be summed in half.
  std::string declareSum(const Value& reduction);
  void multiplyAdd(const std::string& sum, const std::string& left, const std::string& right);
  std::string finishSum(const std::string& sum);

  /// Computes the kernel's element and stores it, if `condition` holds.
  void emitResult(const Stage& kernel, Point& point, const Code& condition);

 private:
  Code emitGuard(const Value& value, Point& point);
  Code emitLookup(const Value& value, Point& point);
  Code emitSearch(const Value& value, const Point& point);
  Code compute(const Value& value, Point& point);

  Shader& shader_;
  Buffers& buffers_;
  bool sumsInHalf_;
};

}  // namespace kiln::vulkan
