#include "kiln/ir/op_definition.h"

namespace kiln {
namespace {

std::map<std::string, OpDefinition>& definitions() {
  static std::map<std::string, OpDefinition> registry;
  return registry;
}

/// The graph inputs whose data, and not merely whose shape, `tensor` depends on.
Tensors inputsBehind(Tensor* tensor) {
  Tensors inputs;
  Tensors pending{tensor};
  std::unordered_set<const Tensor*> seen;
  while (!pending.empty()) {
    Tensor* next = pending.back();
    pending.pop_back();
    if (!next || next->facts().value || next->facts().elements || !seen.insert(next).second) continue;
    if (next->isInput()) inputs.push_back(next);
    if (const Op* op = next->producer())
      pending.insert(pending.end(), op->inputs().begin(), op->inputs().end());
  }
  return inputs;
}

}  // namespace

const Stage& OpBuilder::input(size_t index) const {
  if (!hasInput(index)) throw InputError("its input ", index, " is missing");
  return *inputs_[index];
}

const Stage& OpBuilder::input(size_t index, size_t leastRank, size_t mostRank) const {
  const Stage& stage = input(index);
  if (stage.rank() < leastRank || stage.rank() > mostRank) {
    const bool tooLow = stage.rank() < leastRank;
    throw InputError("its input ", quote(op_.input(index)->name()), " has the shape ", stage.shape,
                     ", but must have rank ",
                     leastRank == mostRank ? ""
                     : tooLow              ? "at least "
                                           : "at most ",
                     tooLow ? leastRank : mostRank);
  }
  return stage;
}

void OpBuilder::refuseRunTimeValue(size_t index) const {
  Strings flags;
  for (const Tensor* source : inputsBehind(op_.input(index))) {
    flags.push_back(concat("--bind ", source->name(), "=FILE"));
    if (source->defaultValue()) flags.back() += " (or --passes remove_initializer_from_input)";
  }
  throw InputError("its input ", quote(op_.input(index)->name()), " must be known when compiling; ",
                   flags.empty() ? "pin the dynamic dimensions with --input_shape"
                                 : "make it a constant with " + join(flags, " and "));
}

const Array& OpBuilder::constant(size_t index) const {
  const Stage& stage = input(index);
  if (!stage.data) refuseRunTimeValue(index);
  return *stage.data;
}

std::vector<Expr> OpBuilder::sizes(size_t index) const {
  const Stage& stage = input(index);
  if (isReal(stage.type))
    throw InputError("its input ", quote(op_.input(index)->name()), " must be integers");
  const auto& elements = op_.input(index)->facts().elements;
  return elements ? *elements : toShape(constant(index).integers());
}

Stage& OpBuilder::compute(ElementType type, Shape shape, const StageBody& body) {
  constexpr size_t mostAxes = 64;
  if (shape.size() > mostAxes)
    throw InputError("its result has rank ", shape.size(), "; the limit is ", mostAxes);
  for (const Expr& extent : shape) {
    if (extent.range().low < 0) require(extent, concat("its result would have the shape ", shape));
  }
  return program_.compute(type, std::move(shape), body);
}

void OpBuilder::setOutput(size_t index, const Stage& stage) {
  if (index < outputs_.size()) outputs_[index] = &stage;
}

Stage& OpBuilder::output(ElementType type, Shape shape, const StageBody& body) {
  Stage& stage = compute(type, std::move(shape), body);
  setOutput(0, stage);
  return stage;
}

void OpBuilder::require(const Expr& nonNegative, const std::string& message) {
  if (provablyNonNegative(nonNegative)) return;
  if (provablyLess(nonNegative, 0)) throw InputError(message);
  requirements_.push_back({nonNegative, message});
}

Expr OpBuilder::requireEqual(const Expr& left, const Expr& right, const std::string& what) {
  if (left == right) return left;
  const std::string message = concat(what, " must be equal, but are ", left, " and ", right);
  require(left - right, message);
  require(right - left, message);
  const bool rightIsSimpler =
      right.isConstant() || (!left.isConstant() && toString(right).size() < toString(left).size());
  return rightIsSimpler ? right : left;
}

void registerOp(const std::string& type, OpDefinition definition) {
  if (!definitions().emplace(type, std::move(definition)).second) {
    throw InternalError("the operator ", quote(type), " is defined twice");
  }
}

bool isRegisteredOp(const std::string& type) { return definitions().contains(type); }

Strings registeredOps() {
  Strings types;
  for (const auto& [type, definition] : definitions()) types.push_back(type);
  return types;
}

OpBuilder buildOp(const Op& op, size_t outputCount, Program& program, Stages inputs) {
  const auto found = definitions().find(op.type());
  if (found == definitions().end()) {
    throw InputError("there is no operator ", quote(op.type()), ". ",
                     suggestName(op.type(), registeredOps()));
  }
  OpBuilder builder(op, outputCount, program, std::move(inputs));
  found->second(builder);
  for (size_t i = 0; i < outputCount; ++i) {
    if (!builder.outputs()[i]) throw InputError("its output ", i, " is not supported");
  }
  return builder;
}

}  // namespace kiln
