// An operator is one function that builds its outputs in the kernel IR. Its shape rule, its constant folding
// and its kernels all come from that function, so they cannot disagree.
#pragma once

#include "kiln/ir/graph.h"
#include "kiln/kernel/program.h"

namespace kiln {

using Stages = std::vector<const Stage*>;

/// What a definition works with. Everything here throws InputError if the operator is invalid.
class OpBuilder {
 public:
  OpBuilder(const Op& op, size_t outputCount, Program& program, Stages inputs)
      : op_(op), program_(program), inputs_(std::move(inputs)), outputs_(outputCount) {}

  const Attributes& attributes() const { return op_.attributes(); }
  size_t inputCount() const { return inputs_.size(); }
  bool hasInput(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  const Stage& input(size_t index) const;
  /// Also checks the rank.
  const Stage& input(size_t index, size_t leastRank, size_t mostRank = SIZE_MAX) const;

  /// An input that must be known when compiling.
  const Array& constant(size_t index) const;
  /// An integer input that must be known when compiling, though perhaps only in terms of sizes.
  std::vector<Expr> sizes(size_t index) const;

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

  const Stages& outputs() const { return outputs_; }
  const std::vector<Requirement>& requirements() const { return requirements_; }

 private:
  [[noreturn]] void refuseRunTimeValue(size_t index) const;

  const Op& op_;
  Program& program_;
  Stages inputs_;
  Stages outputs_;
  std::vector<Requirement> requirements_;
};

using OpDefinition = std::function<void(OpBuilder&)>;

/// Throws InternalError if the type already has a definition.
void registerOp(const std::string& type, OpDefinition definition);
bool isRegisteredOp(const std::string& type);
Strings registeredOps();

/// Runs the definition of `op` on the given inputs.
OpBuilder buildOp(const Op& op, size_t outputCount, Program& program, Stages inputs);

}  // namespace kiln
