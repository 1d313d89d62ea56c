// Arithmetic, comparisons and logic.
#include <limits>
#include <numbers>

#include "lib/ops/common.h"
#include "lib/ops/properties.h"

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

void registerComparison(const std::string& type, Opcode opcode, size_t smaller) {
  registerMap(type, 2, truth, [=](const Values& x) { return apply(opcode, x[smaller], x[1 - smaller]); });
}

/// This builds a chain of stages, so that fusion can cut it where a kernel would need too many buffers.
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
                 const Value zero =
                     isReal(rest.type()) ? where(less(x[1], 0), number(rest.type(), -0.0), 0) : rest;
                 return where(equal(rest, 0), zero, where(signsDiffer, rest + x[1], rest));
               }));
}

/// Shifts the bits as unsigned, where a negative count is a large one. A negative number is complemented
/// around a right shift, which fills it with ones.
Value shiftSigned(Opcode opcode, const Value& x, const Value& count) {
  const ElementType bits = byteSize(x.type()) == 8 ? ElementType::Uint64 : ElementType::Uint32;
  const auto shift = [&](const Value& value) {
    return cast(apply(opcode, cast(value, bits), cast(count, bits)), x.type());
  };
  return opcode == ShiftLeft ? shift(x) : where(less(x, 0), apply(Not, shift(apply(Not, x))), shift(x));
}

void bitShift(OpBuilder& op) {
  const Opcode opcode =
      op.attributes().choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? ShiftLeft : ShiftRight;
  op.setOutput(0, mapElements(op, op.input(0).type, {&op.input(0), &op.input(1)}, [&](const Values& x) {
                 return isSignedInteger(x[0].type()) ? shiftSigned(opcode, x[0], x[1])
                                                     : apply(opcode, x[0], x[1]);
               }));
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

Tensor* extremeGradient(Backward& b) {
  // Inputs that tie share the gradient.
  std::vector<Source> winners;
  for (Tensor* input : b.op.inputs())
    winners.emplace_back(b.add("Cast", {isExtreme(b, input, b.y)}, toType(b.y->type())));
  return b.unbroadcast(
      b.add("Where", {isExtreme(b, b.x, b.y), b.add("Div", {b.dy, b.add("Sum", winners)}), 0.0}));
}

/// x^0 does not depend on x, nor 0^y on a y that is not negative, though the formulas give NaN there.
Tensor* powerGradient(Backward& b) {
  Tensor* base = b.op.input(0);
  Tensor* exponent = b.add("Cast", {b.op.input(1)}, toType(base->type()));
  if (b.index == 0) {
    Tensor* slope = b.add("Mul", {exponent, b.add("Pow", {base, b.add("Sub", {exponent, 1.0})})});
    return b.unbroadcast(b.add("Where", {b.add("Equal", {exponent, 0.0}), 0.0, b.add("Mul", {b.dy, slope})}));
  }
  Tensor* isFlat =
      b.add("And", {b.add("Equal", {base, 0.0}), b.add("Not", {b.add("Less", {exponent, 0.0})})});
  Tensor* slope = b.add("Where", {isFlat, 0.0, b.add("Mul", {b.y, b.add("Log", {base})})});
  return b.add("Cast", {b.unbroadcast(b.add("Mul", {b.dy, slope}))}, toType(b.x->type()));
}

void registerGradients() {
  using B = Backward&;
  for (const char* type : {"Add", "Sum", "Identity"})
    registerGradient(type, [](B b) { return b.unbroadcast(b.dy); });
  for (const char* type : {"Ceil", "Floor", "Round", "Sign"})
    registerGradient(type, [](B b) { return b.filledLike(b.x, 0); });
  registerSlope("Abs", [](B b) { return b.add("Sign", {b.x}); });
  registerSlope("Cos", [](B b) { return b.add("Neg", {b.add("Sin", {b.x})}); });
  registerSlope("Erf", [](B b) {
    return b.add("Mul",
                 {b.add("Exp", {b.add("Neg", {b.add("Mul", {b.x, b.x})})}), 2 * std::numbers::inv_sqrtpi});
  });
  registerSlope("Exp", [](B b) { return b.y; });
  registerSlope("Mul", [](B b) { return b.op.input(1 - b.index); });
  registerSlope("Neg", [](B b) { return b.scalar(b.x, -1); });
  registerSlope("Reciprocal", [](B b) { return b.add("Neg", {b.add("Mul", {b.y, b.y})}); });
  registerSlope("Sin", [](B b) { return b.add("Cos", {b.x}); });
  registerSlope("Sub", [](B b) { return b.scalar(b.x, b.index == 0 ? 1 : -1); });
  registerSlope("Tanh", [](B b) { return b.add("Sub", {1.0, b.add("Mul", {b.y, b.y})}); });
  // These two divide, because a reciprocal may overflow where the quotient does not.
  registerGradient("Log", [](B b) { return b.add("Div", {b.dy, b.x}); });
  registerGradient("Sqrt", [](B b) { return b.add("Div", {b.dy, b.add("Mul", {b.y, 2.0})}); });
  registerGradient("Div", [](B b) {
    Tensor* quotient = b.add("Div", {b.dy, b.op.input(1)});
    return b.unbroadcast(b.index == 0 ? quotient : b.add("Neg", {b.add("Mul", {quotient, b.y})}));
  });
  registerGradient("Clip", [](B b) {
    Tensor* chosen = b.add("Equal", {b.x, b.y});
    if (b.index > 0) chosen = b.add("And", {chosen, b.add("Not", {b.add("Equal", {b.op.input(0), b.y})})});
    return b.unbroadcast(b.add("Where", {chosen, b.dy, 0.0}));
  });
  registerGradient("Max", extremeGradient);
  registerGradient("Min", extremeGradient);
  registerGradient("Pow", powerGradient);
  registerGradient("Where", [](B b) {
    Tensor* condition = b.op.input(0);
    return b.unbroadcast(b.index == 1 ? b.add("Where", {condition, b.dy, 0.0})
                                      : b.add("Where", {condition, 0.0, b.dy}));
  });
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
    registerMap(type, 1, {}, [opcode](const Values& x) { return apply(opcode, x[0]); });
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
    registerMap(type, 2, {}, [opcode](const Values& x) { return apply(opcode, x[0], x[1]); });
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
              [](const Values& x) { return where(less(0, x[0]), 1, where(less(x[0], 0), -1, abs(x[0]))); });
  registerOp("BitShift", bitShift);
  registerOp("Clip", clipToBounds);

  registerOp("Identity", [](OpBuilder& op) { op.setOutput(0, op.input(0)); });
  registerOp("IsInf", isInfinite);
  registerOp("Mean", mean);
  registerOp("Mod", modulo);
  registerOp("Where", [](OpBuilder& op) {
    op.setOutput(0, mapElements(op, op.input(1).type, {&op.input(0), &op.input(1), &op.input(2)},
                                [](const Values& x) { return select(x[0], x[1], x[2]); }));
  });

  registerProperties({"Identity"}, {MovesData, CarriesErrors, KeepsSignOfZero});
  registerProperties({"Abs", "Add", "Sub"}, {KeepsRange, CarriesErrors});
  registerProperties({"Div", "Mul", "Neg", "Where"}, {KeepsRange, CarriesErrors, KeepsSignOfZero});
  registerProperties({"Clip", "Max", "Min"}, {KeepsRange, Clamps, CarriesErrors, KeepsSignOfZero});
  registerProperties({"Erf", "Tanh"}, {Saturates});
  registerProperties({"Cos", "Sin", "Tan"}, {AmplifiesErrors});
  registerProperties({"Ceil", "Floor", "Mod", "Round"}, {AmplifiesErrors, Discontinuous});
  registerProperties({"Acos", "Acosh", "Asin", "Atanh", "Log", "Reciprocal", "Sqrt"}, {NeedsAllDigits});
  registerProperties({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Sign"},
                     {NeedsAllDigits, Discontinuous});
  registerProperties({"Sqrt", "Sum"}, {CarriesErrors});
  registerProperties({"Atan", "Ceil", "Floor", "Round", "Sin", "Sqrt", "Tanh"}, {KeepsSignOfZero});
  registerProperties({"Add", "And", "Mul", "Or"}, {Commutative});
  registerGradients();
}

}  // namespace kiln::ops
