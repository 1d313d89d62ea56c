// An operator is one function that builds its outputs in the kernel IR. Its shape rule, its constant folding
// and its kernels all come from that function, so they cannot disagree.
#pragma once

#include "kiln/ir/graph.h"
#include "kiln/kernel/program.h"

namespace kiln {

using Stages = std::vector<const Stage*>;

/// The shapes of an operator's inputs do not fit it, so no runtime could run it.
struct InvalidShapes : InputError {
  using InputError::InputError;
};

/// What a definition works with. Everything here throws InputError if the operator is invalid.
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
  /// A short list of integers in terms of sizes. Those that come from data are read while the model runs.
  std::vector<Expr> sizes(size_t index) const;
  /// The same for a list of float32, each as its bits.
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
  /// Returns the simpler of the two.
  Expr requireEqual(const Expr& left, const Expr& right, const std::string& what);

  /// A size that is known only while the model runs. Whoever lowers the operator must set it.
  Expr newSize();
  /// The elements of a small int32 stage, none of them negative, as sizes. The run waits for them.
  std::vector<Expr> readBack(const Stage& counts);
  /// A size that stands for `value`, which keeps a long expression out of everything downstream.
  Expr abbreviate(const Expr& value);
  /// How often the operator has run in this context, which makes it random.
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

/// The message for an operand whose value is needed. It says which of the model's inputs to bind.
std::string howToMakeKnown(Tensor* tensor);

using OpDefinition = std::function<void(OpBuilder&)>;

/// Throws InternalError if the type already has a definition.
void registerOp(const std::string& type, OpDefinition definition);
bool isRegisteredOp(const std::string& type);
Strings registeredOps();

/// Runs the definition of `op` on the given inputs.
OpBuilder buildOp(const Op& op, size_t outputCount, Program& program, Stages inputs);

}  // namespace kiln
