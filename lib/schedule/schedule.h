// A schedule decides which invocation computes which elements, and in what order.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln::codegen {

struct Schedule {
  enum class Kind : uint8_t {
    Plugin,
    Scatter,
    Map,
    RegisterTiles,
    SharedTiles,
    MatrixVector,
    Rows,
    Attention,
    AttentionTiles,
    Serial
  };
  Kind kind = Kind::Map;

  // What one invocation computes
  int64_t rows = 1;
  int64_t vectors = 1;

  // The invocations of a workgroup, unless the target decides
  int64_t groupRows = 1;
  int64_t groupColumns = 1;
  int64_t partitions = 1;  ///< of the reduction

  /// How much of the reduction one iteration does.
  int64_t steps = 1;
  /// Whether consecutive tiles share a panel of the right operand, and not rows of the left.
  bool rowsInnermost = false;

  int64_t workgroupSize() const { return groupRows * groupColumns * partitions; }
  bool operator==(const Schedule&) const = default;
};

/// The most promising first.
using Schedules = std::vector<Schedule>;

/// As tuning files spell it, so it must not change.
std::string toString(const Schedule& schedule);

}  // namespace kiln::codegen
