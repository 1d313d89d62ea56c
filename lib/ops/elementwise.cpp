// Arithmetic, comparisons, logic and casts.
#include <limits>

#include "kiln/ops/common.h"

namespace kiln::ops {
namespace {

using enum Opcode;
constexpr ElementType truth = ElementType::Bool;

/// With no `resultType`, the result has the type of the first input.
void registerMap(const std::string& type, size_t inputCount, std::optional<ElementType> resultType,
                 const std::function<Value(const Values&)>& function) {
  registerOp(type, [=](OpBuilder& op) {
    expectCount(op.inputCount(), inputCount, "inputs");
    Stages operands;
    for (size_t i = 0; i < inputCount; ++i) operands.push_back(&op.input(i));
    op.setOutput(0, mapElements(op, resultType.value_or(op.input(0).type), operands, function));
  });
}

void registerUnary(const std::string& type, Opcode opcode) {
  registerMap(type, 1, {}, [=](const Values& x) { return apply(opcode, x[0]); });
}

void registerBinary(const std::string& type, Opcode opcode) {
  registerMap(type, 2, {}, [=](const Values& x) { return apply(opcode, x[0], x[1]); });
}

void registerComparison(const std::string& type, Opcode opcode, size_t smaller) {
  registerMap(type, 2, truth, [=](const Values& x) { return apply(opcode, x[smaller], x[1 - smaller]); });
}

/// A chain of stages, so that fusion can cut it where a kernel would need too many buffers.
const Stage& foldInputs(OpBuilder& op, Opcode opcode) {
  const Stage* total = &op.input(0);
  for (size_t i = 1; i < op.inputCount(); ++i) {
    total = &mapElements(op, total->type, {total, &op.input(i)},
                         [&](const Values& x) { return apply(opcode, x[0], x[1]); });
  }
  return *total;
}

void mean(OpBuilder& op) {
  const Stage& sum = foldInputs(op, Add);
  op.output(sum.type, sum.shape,
            [&](const Indices& at) { return sum(at) / static_cast<double>(op.inputCount()); });
}

Value power(const Values& x) {
  const ElementType base = x[0].type();
  if (isReal(base) || !isReal(x[1].type())) return apply(Pow, x[0], cast(x[1], base));
  // Whole exponents keep an integer base exact.
  const Value whole = apply(Pow, x[0], cast(x[1], base));
  return where(equal(apply(Floor, x[1]), x[1]), whole, cast(apply(Pow, cast(x[0], x[1].type()), x[1]), base));
}

void modulo(OpBuilder& op) {
  const bool keepsDividendSign = op.attributes().flag("fmod");
  op.setOutput(0, mapElements(op, op.input(0).type, {&op.input(0), &op.input(1)}, [&](const Values& x) {
                 Value rest = apply(Remainder, x[0], x[1]);
                 if (keepsDividendSign || isUnsignedInteger(rest.type())) return rest;
                 const Value signsDiffer = apply(Xor, less(rest, 0), less(x[1], 0));
                 return where(apply(And, signsDiffer, apply(Not, equal(rest, 0))), rest + x[1], rest);
               }));
}

void bitShift(OpBuilder& op) {
  const Opcode opcode =
      op.attributes().choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? ShiftLeft : ShiftRight;
  op.setOutput(0, mapElements(op, op.input(0).type, {&op.input(0), &op.input(1)},
                              [&](const Values& x) { return apply(opcode, x[0], x[1]); }));
}

void isInfinite(OpBuilder& op) {
  const Stage& x = op.input(0);
  op.output(truth, x.shape, [&](const Indices& at) {
    const auto detect = [&](const char* attribute, double infinity) {
      return op.attributes().flag(attribute, true) ? equal(x(at), infinity) : number(truth, 0);
    };
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return apply(Or, detect("detect_positive", infinity), detect("detect_negative", -infinity));
  });
}

void clipToBounds(OpBuilder& op) {
  const Stage& x = op.input(0);
  op.output(x.type, x.shape, [&](const Indices& at) {
    Value value = x(at);
    if (op.hasInput(1)) value = where(less(value, scalarInput(op, 1)), scalarInput(op, 1), value);
    if (op.hasInput(2)) value = where(less(scalarInput(op, 2), value), scalarInput(op, 2), value);
    return value;
  });
}

void castTo(OpBuilder& op, ElementType type) {
  const Stage& x = op.input(0);
  op.setOutput(0, x.type == type ? x : op.compute(type, x.shape, [&](const Indices& at) {
    return cast(x(at), type);
  }));
}

void dropout(OpBuilder& op) {
  const bool training = op.hasInput(2) && op.constant(2).integers() != Integers{0};
  if (training && (!op.hasInput(1) || op.constant(1).reals() != std::vector{0.0})) {
    throw InputError("training mode is not supported; export the model in evaluation mode");
  }
  op.setOutput(0, op.input(0));
  op.setOutput(1, op.compute(truth, op.input(0).shape, [](const Indices&) { return number(truth, 1); }));
}

}  // namespace

void registerElementwise() {
  using Table = std::initializer_list<std::pair<const char*, Opcode>>;
  for (const auto& [type, opcode] :
       Table{{"Abs", Abs},   {"Acos", Acos},   {"Acosh", Acosh},    {"Asin", Asin},   {"Asinh", Asinh},
             {"Atan", Atan}, {"Atanh", Atanh}, {"BitwiseNot", Not}, {"Ceil", Ceil},   {"Cos", Cos},
             {"Cosh", Cosh}, {"Erf", Erf},     {"Exp", Exp},        {"Floor", Floor}, {"Log", Log},
             {"Neg", Neg},   {"Not", Not},     {"Round", Round},    {"Sin", Sin},     {"Sinh", Sinh},
             {"Sqrt", Sqrt}, {"Tan", Tan},     {"Tanh", Tanh}}) {
    registerUnary(type, opcode);
  }
  for (const auto& [type, opcode] : Table{{"Add", Add},
                                          {"Sub", Sub},
                                          {"Mul", Mul},
                                          {"Div", Div},
                                          {"And", And},
                                          {"Or", Or},
                                          {"Xor", Xor},
                                          {"BitwiseAnd", And},
                                          {"BitwiseOr", Or},
                                          {"BitwiseXor", Xor}}) {
    registerBinary(type, opcode);
  }
  for (const auto& [type, opcode] : Table{{"Sum", Add}, {"Min", Min}, {"Max", Max}}) {
    registerOp(type, [opcode](OpBuilder& op) { op.setOutput(0, foldInputs(op, opcode)); });
  }
  registerComparison("Equal", Equal, 0);
  registerComparison("Less", Less, 0);
  registerComparison("LessOrEqual", LessEqual, 0);
  registerComparison("Greater", Less, 1);
  registerComparison("GreaterOrEqual", LessEqual, 1);

  registerMap("IsNaN", 1, truth, [](const Values& x) { return apply(IsNan, x[0]); });
  registerMap("Pow", 2, {}, power);
  registerMap("Reciprocal", 1, {}, [](const Values& x) { return 1 / x[0]; });
  registerMap("Sign", 1, {},
              [](const Values& x) { return where(less(0, x[0]), 1, where(less(x[0], 0), -1, x[0])); });
  registerOp("BitShift", bitShift);
  registerOp("Cast",
             [](OpBuilder& op) { castTo(op, elementTypeOfCode(op.attributes().get<int64_t>("to"))); });
  registerOp("CastLike", [](OpBuilder& op) { castTo(op, op.input(1).type); });
  registerOp("Clip", clipToBounds);
  registerOp("Dropout", dropout);
  registerOp("Identity", [](OpBuilder& op) { op.setOutput(0, op.input(0)); });
  registerOp("IsInf", isInfinite);
  registerOp("Mean", mean);
  registerOp("Mod", modulo);
  registerOp("Where", [](OpBuilder& op) {
    op.setOutput(0, mapElements(op, op.input(1).type, {&op.input(0), &op.input(1), &op.input(2)},
                                [](const Values& x) { return select(x[0], x[1], x[2]); }));
  });
}

}  // namespace kiln::ops
