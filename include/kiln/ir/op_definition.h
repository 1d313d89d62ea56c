// An operator is one function that builds its outputs in the kernel IR. Its shape rule, its constant folding
// and its kernels all come from that function, so they cannot disagree.
#pragma once

#include "kiln/ir/graph.h"
#include "kiln/kernel/program.h"

namespace kiln {

using Stages = std::vector<const Stage*>;

/// Thrown when the input shapes are invalid for the op, so that no runtime could run it.
struct InvalidShapes : InputError {
  using InputError::InputError;
};

/// The context passed to an op's definition. Every method throws InputError if the op is invalid.
class OpBuilder {
 public:
  OpBuilder(const Op& op, size_t outputCount, Program& program, Stages inputs)
      : op_(op), program_(program), inputs_(std::move(inputs)), outputs_(outputCount) {}

  const Op& op() const { return op_; }
  const Attributes& attributes() const { return op_.attributes(); }
  size_t inputCount() const { return inputs_.size(); }
  bool hasInput(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  const Stage& input(size_t index) const;
  /// Also checks the rank.
  const Stage& input(size_t index, size_t leastRank, size_t mostRank = SIZE_MAX) const;

  /// An input that must be known when compiling.
  const Array& constant(size_t index) const;
  /// Reads a short integer input as size expressions. Data-dependent elements are read while the model runs.
  std::vector<Expr> sizes(size_t index) const;
  /// The same for a float32 input, with each element given as its bit pattern.
  std::vector<Expr> floatBits(size_t index) const;

  Program& program() { return program_; }
  Stage& compute(ElementType type, Shape shape, const StageBody& body);
  size_t outputCount() const { return outputs_.size(); }
  /// Does nothing for an optional output that the operator does not have.
  void setOutput(size_t index, const Stage& stage);
  /// Computes the first output.
  Stage& output(ElementType type, Shape shape, const StageBody& body);

  /// Fails now if `nonNegative` is certainly negative, and otherwise has the runtime check it if need be.
  void require(const Expr& nonNegative, const std::string& message);
  /// Requires the two sizes to be equal, and returns the simpler expression.
  Expr requireEqual(const Expr& left, const Expr& right, const std::string& what);

  /// Creates a data-dependent dimension. The code that lowers the op must set its value.
  Expr newSize();
  /// Reads a small int32 stage back to the host as sizes, which must not be negative. The run waits for them.
  std::vector<Expr> readBack(const Stage& counts);
  /// A size that stands for `value`, which keeps a long expression out of everything downstream.
  Expr abbreviate(const Expr& value);
  /// The number of times that the op has run in this runtime context. Calling this marks the op as random.
  Expr countDraws();

  const Stages& outputs() const { return outputs_; }
  const Traits& traits() const { return traits_; }
  /// For each requirement, the segment before which it must be checked.
  const std::vector<size_t>& requirementSegments() const { return requirementSegments_; }

 private:
  const Op& op_;
  Program& program_;
  Stages inputs_;
  Stages outputs_;
  mutable Traits traits_;
  std::vector<size_t> requirementSegments_;
  int sizeCount_ = 0;
};

/// The error message for an operand needed at compile time. It says which of the model's inputs to bind.
std::string howToMakeKnown(Tensor* tensor);

using OpDefinition = std::function<void(OpBuilder&)>;

/// Throws InternalError if the type already has a definition.
void registerOp(const std::string& type, OpDefinition definition);
bool isRegisteredOp(const std::string& type);
Strings registeredOps();

/// Runs the definition of `op` on the given inputs.
OpBuilder buildOp(const Op& op, size_t outputCount, Program& program, Stages inputs);

}  // namespace kiln
