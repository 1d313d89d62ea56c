// Stages: the tensors of the kernel IR.
#pragma once

#include <deque>

#include "kiln/kernel/value.h"
#include "kiln/support/array.h"

namespace kiln {

/// An input, a constant (it has `data`), or a computed tensor (it has a `body`).
/// Whether a computed stage is ever stored is decided later, by fusion.
struct Stage {
  int64_t id = 0;  ///< its index in the program
  std::string label;
  ElementType type = ElementType::Float32;
  Shape shape;
  Indices axes;  ///< the variables that `body` is written in
  Value body;
  std::optional<Array> data;
  /// The elements of a small tensor as expressions of sizes, if known. Floats are given as bit patterns.
  std::optional<std::vector<Expr>> elements;
  /// The axis that is contiguous in memory, if not the last. The others keep their order.
  std::optional<size_t> minorAxis;

  /// The stage must be stored in memory, in row-major order.
  bool isPinned = false;
  /// The stage holds a matmul or other contraction that comes from a float16 op.
  bool isHalfProduct = false;
  /// If set, this stage has no memory of its own, and is in the memory of that one.
  const Stage* storage = nullptr;
  /// The segment that the stage belongs to, which is the number of controls before it.
  size_t segment = 0;
  /// The element of `storage` from which a kernel writes this stage. Only a stage that nothing loads has one.
  Expr start;

  size_t rank() const { return shape.size(); }
  /// The element at a position, which must be inside the shape wherever it is evaluated.
  Value operator()(const Indices& position) const;
};

using StageBody = std::function<Value(const Indices&)>;

/// An action that the runtime performs between kernels. The stages that it names must be pinned or be inputs.
struct Control {
  enum class Kind : uint8_t {
    Copy,  ///< copies all of `source` into `destination`, starting at element `values[0]` there
    Read,  ///< reads the elements of the int32 `source` into `sizes`
    Set,   ///< assigns `values` to `sizes`, all at once
    Jump,  ///< jumps to the start of the segment `target`, if `values[0]` is not 0
  };
  Kind kind;
  std::vector<Expr> sizes{};
  std::vector<Expr> values{};
  const Stage* source = nullptr;
  const Stage* destination = nullptr;
  size_t target = 0;
};

/// Describes a loop that the controls spell out. `counter` goes up by one in each trip, for as long as it is
/// below `limit` and `goesOn` is not 0.
struct CountedLoop {
  size_t exit;  ///< the control that jumps out, at the start of each trip
  size_t back;  ///< the control that jumps to that one, after the one that sets the sizes
  Expr counter;
  Expr limit;
  Expr goesOn = 1;
};

/// Owns stages, whose addresses are stable, and the controls that cut them into segments.
class Program {
 public:
  Stage& input(ElementType type, Shape shape);
  Stage& constant(Array data);
  Stage& compute(ElementType type, Shape shape, const StageBody& body);

  /// These create index variables with unique names, which range over the given sizes.
  Expr index(const Expr& extent);
  Indices indices(const Shape& extents);

  /// Sets the label of the stages that are created from now on.
  void setLabel(std::string label) { label_ = std::move(label); }

  /// Adds a dense row-major copy that is always stored. Where possible, fusion makes the producer write it
  /// directly.
  Stage& pin(const Stage& stage);

  // Each of these adds a control, which ends a segment. Pin every source before the first of a group.
  void copy(const Stage& source, const Stage& destination, const Expr& offset = 0);
  void read(const Stage& source, std::vector<Expr> sizes);
  void set(std::vector<Expr> sizes, std::vector<Expr> values);
  /// Returns the jump's index. For a forward jump, pass it to `land` later to set the target.
  size_t jumpIf(const Expr& condition, size_t target = 0);
  void land(size_t jump) { controls_[jump].target = segment(); }
  size_t segment() const { return controls_.size(); }
  const std::deque<Control>& controls() const { return controls_; }
  /// Lets a loop of small kernels become one kernel.
  void describeLoop(CountedLoop loop) { loops_.push_back(std::move(loop)); }
  const std::vector<CountedLoop>& loops() const { return loops_; }

  /// Whether the program is for a device with thousands of threads, which repays an algorithm that does more
  /// work in all but spreads it better.
  bool isForManyThreads() const { return isForManyThreads_; }
  void setForManyThreads(bool value) { isForManyThreads_ = value; }

  std::deque<Stage>& stages() { return stages_; }
  const std::deque<Stage>& stages() const { return stages_; }

 private:
  std::deque<Stage> stages_;
  std::deque<Control> controls_;
  std::string label_;
  int64_t variableCount_ = 0;
  std::vector<CountedLoop> loops_;
  bool isForManyThreads_ = false;
};

}  // namespace kiln
