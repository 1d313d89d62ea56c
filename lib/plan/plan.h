// The list of steps that the runtime executes for one model.
#pragma once

#include <array>

#include "lib/plan/signature.h"

namespace kiln {

/// Kernels that use addresses may read this many bytes past the end of any buffer.
inline constexpr int64_t readSlack = 64;

/// A range of a weight, or of one of the plan's tensors.
struct BufferRange {
  bool isWeight = false;
  int64_t index = 0;
  Expr offset;
  Expr bytes;
};

/// Steps run in order, but for jumps.
struct Step {
  enum class Kind : uint8_t {
    Dispatch,  ///< `kernel` takes `table` if it has one, `reads`, `writes` and `sizes`, in that order
    Copy,      ///< `reads[0]` to `writes[0]`
    Read,      ///< waits, and sets `names` to the int32 values in `reads[0]`
    Set,       ///< `names` to `sizes`, all at once
    Check,     ///< fails with `label` if `sizes[0]` is negative
    Jump,      ///< to the step `target`, unless `sizes[0]` is 0
  };
  Kind kind = Kind::Dispatch;
  std::string label{};
  std::vector<BufferRange> reads{};
  std::vector<BufferRange> writes{};
  std::vector<Expr> sizes{};
  int64_t kernel = 0;
  std::array<Expr, 3> grid{};
  std::vector<std::string> names{};
  int64_t target = 0;
  // For profiles, and 0 if unknown
  Expr operations{};
  Expr traffic{};  ///< in bytes
  /// More sizes, which the kernel reads from a buffer, so they can change without a new recording. Such a
  /// kernel does nothing in the workgroups that a larger grid adds along the first two axes.
  std::vector<Expr> table{};
};

/// A tensor that lasts from one run to the next. Each dimension is a constant or a single size.
struct State {
  std::string name;
  ElementType type = ElementType::Float32;
  Shape shape;
  Shape nextShape;  ///< after a run; only the first dimension may differ
  int64_t tensor = 0;
  int64_t axis = 0;  ///< which of the model's axes is stored first
  /// Most runs leave it as it is, as they do a cross-attention cache. Its length is no number of steps.
  bool isKept = false;

  bool grows() const { return shape != nextShape; }
};

/// An input or an output: dense and row-major. Each dimension of an input is a constant or a single size.
struct Port {
  std::string name;
  ElementType type = ElementType::Float32;
  Shape shape;
  int64_t tensor = 0;
  std::optional<int64_t> defaultWeight{};  ///< used for an input that is not given
  std::vector<int64_t> defaultShape{};
  /// For an output whose rank varies: how many of the last dimensions it has in a run. The others are 1.
  std::optional<Expr> rank{};
};

/// One model, as the runtime executes it.
struct Plan {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Requirement> requirements;
  std::vector<Expr> tensorBytes;
  std::vector<Step> steps;
  std::vector<State> states;

  Signature signature() const;
};

}  // namespace kiln
