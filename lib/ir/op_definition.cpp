#include "kiln/ir/op_definition.h"

#include <algorithm>

#include "kiln/ir/inference.h"
#include "kiln/kernel/evaluator.h"
#include "lib/expr/float_sizes.h"
#include "lib/expr/named_sizes.h"
#include "lib/expr/wrapping.h"

namespace kiln {
namespace {

std::map<std::string, OpDefinition>& definitions() {
  static std::map<std::string, OpDefinition> registry;
  return registry;
}

/// The graph inputs whose data, and not merely whose shape, `tensor` depends on. Nothing if it depends on
/// a value that a loop sets.
std::optional<Tensors> inputsBehind(Tensor* tensor, const TensorMap& outside) {
  Tensors inputs;
  Tensors pending{tensor};
  std::unordered_set<const Tensor*> seen;
  while (!pending.empty()) {
    Tensor* next = pending.back();
    pending.pop_back();
    if (!next || next->facts().value || !seen.insert(next).second) continue;
    if (const auto& elements = next->facts().elements;
        elements && std::ranges::none_of(*elements, mentionsLateSize))
      continue;
    if (const auto outer = outside.find(next); outer != outside.end()) {
      if (!outer->second) return std::nullopt;
      pending.push_back(outer->second);
    } else if (next->isInput()) {
      inputs.push_back(next);
    }
    if (const Op* op = next->producer())
      pending.insert(pending.end(), op->inputs().begin(), op->inputs().end());
  }
  return inputs;
}

bool canBeRead(const Stage& stage) {
  return !stage.data && isStatic(stage.shape) && product(stage.shape).constant() <= 64;
}

std::vector<Unwrapped> sizesIn(const Op& op, size_t index) {
  const Expr count = op.input(0) ? product(op.input(0)->shape()) : 1;
  std::vector<Unwrapped> sizes;
  for (const Expr& element : op.input(index)->facts().elements.value_or(Shape()))
    sizes.push_back(unwrapped(element, count));
  return sizes;
}

/// Has the runtime check what `OpBuilder::sizes` took for granted.
void requireNoWrapping(OpBuilder& builder) {
  for (size_t i = 0; i < std::min<size_t>(builder.inputCount(), 64); ++i) {
    if ((builder.traits().valuesNeeded >> i & 1U) == 0) continue;
    for (const Unwrapped& size : sizesIn(builder.op(), i)) {
      for (const Expr& value : size.mustFit) {
        const std::string message =
            concat("its input ", quote(builder.op().input(i)->name()), " is computed from ", value,
                   ", which overflows int32; compute it in int64, or pin the sizes with --input_shape");
        builder.require(INT32_MAX - value, message);
        builder.require(value - INT32_MIN, message);
      }
    }
  }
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
    throw InvalidShapes("its input ", quote(op_.input(index)->name()), " has the shape ", stage.shape,
                        ", but must have rank ",
                        leastRank == mostRank ? ""
                        : tooLow              ? "at least "
                                              : "at most ",
                        tooLow ? leastRank : mostRank);
  }
  return stage;
}

UnknownOperand::UnknownOperand(Tensor* operand) : InputError(howToMakeKnown(operand)), tensor(operand) {}

std::string howToMakeKnown(Tensor* tensor) { return howToMakeKnown(tensor, {}); }

std::string howToMakeKnown(Tensor* tensor, const TensorMap& outside) {
  const std::optional<Tensors> sources = inputsBehind(tensor, outside);
  if (!sources) {
    return concat(
        "its input ", quote(tensor->name()),
        " must be known when compiling, but its loop changes it; export the model with the loop unrolled");
  }
  Strings flags;
  for (const Tensor* source : *sources) {
    flags.push_back(concat("--bind ", source->name(), "=FILE"));
    if (source->defaultValue()) flags.back() += " (or --passes remove_initializer_from_input)";
  }
  return concat("its input ", quote(tensor->name()), " must be known when compiling; ",
                flags.empty() ? "pin the dynamic dimensions with --input_shape"
                              : "make it a constant with " + join(flags, " and "));
}

const Array& OpBuilder::constant(size_t index) const {
  const Stage& stage = input(index);
  traits_.valuesNeeded |= uint64_t{1} << index;
  if (!stage.data) throw UnknownOperand(op_.input(index));
  return *stage.data;
}

std::vector<Expr> OpBuilder::sizes(size_t index) const {
  const Stage& stage = input(index);
  if (isReal(stage.type))
    throw InputError("its input ", quote(op_.input(index)->name()), " must be integers");
  traits_.valuesNeeded |= uint64_t{1} << index;
  if (op_.input(index)->facts().elements) {
    std::vector<Expr> values;
    for (const Unwrapped& size : sizesIn(op_, index)) values.push_back(size.value);
    return values;
  }
  if (canBeRead(stage)) throw UnknownElements(index, howToMakeKnown(op_.input(index)));
  return toShape(constant(index).integers());
}

std::vector<Expr> OpBuilder::floatBits(size_t index) const {
  const Stage& stage = input(index);
  if (stage.type != ElementType::Float32)
    throw InputError("its input ", quote(op_.input(index)->name()), " must be float32");
  traits_.valuesNeeded |= uint64_t{1} << index;
  if (const auto& bits = op_.input(index)->facts().floatBits) return *bits;
  if (canBeRead(stage)) throw UnknownElements(index, howToMakeKnown(op_.input(index)));
  std::vector<Expr> bits;
  for (const double value : constant(index).reals())
    bits.emplace_back(bitsOfFloat(static_cast<float>(value)));
  return bits;
}

Expr OpBuilder::newSize() {
  traits_.makesSizes = true;
  return Expr::size(concat(lateMark, op_.id(), '.', sizeCount_++));
}

std::vector<Expr> OpBuilder::readBack(const Stage& counts) {
  // Decided from the graph alone, so that inference and lowering agree.
  constexpr int64_t mostElements = 1 << 14;
  const auto isKnown = [](const Tensor* input) {
    return !input || (input->facts().value && input->facts().value->size() <= mostElements);
  };
  if (std::ranges::all_of(op_.inputs(), isKnown) && !traits_.makesSizes)
    return toShape(evaluateStage(counts).integers());
  std::vector<Expr> sizes(product(counts.shape).constant());
  for (Expr& size : sizes) size = newSize();
  program_.read(program_.pin(counts), sizes);
  return sizes;
}

Expr OpBuilder::abbreviate(const Expr& value) {
  if (value.isConstant()) return value;
  Expr size = newSize();
  program_.set({size}, {value});
  return size;
}

Expr OpBuilder::countDraws() {
  traits_.isRandom = true;
  Expr count = Expr::size(concat(lateMark, lateMark, op_.id()));
  program_.set({count}, {mod(count + 1, Expr::largestSize)});
  return count;
}

Stage& OpBuilder::compute(ElementType type, Shape shape, const StageBody& body) {
  expectRankWithinLimit(shape.size());
  for (const Expr& extent : shape) {
    if (extent.range().low < 0) require(extent, concat("its result would have the shape ", shape));
  }
  return program_.compute(type, withShortDimensions(std::move(shape)), body);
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
  if (provablyLess(nonNegative, 0)) throw InvalidShapes(message);
  traits_.requirements.push_back({nonNegative, message});
  requirementSegments_.push_back(program_.segment());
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
  requireNoWrapping(builder);
  for (size_t i = 0; i < outputCount; ++i) {
    if (!builder.outputs()[i]) throw InputError("its output ", i, " is not supported");
  }
  return builder;
}

}  // namespace kiln
