#include "lib/schedule/emit/emitter.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "backends/vulkan/printer/glsl.h"
#include "kiln/kernel/traversal.h"
#include "lib/schedule/emit/loops.h"

namespace kiln::vulkan {
namespace {

/// The reciprocal of a constant power of two, by which multiplying is the same as dividing.
std::optional<double> exactInverse(const Value& divisor) {
  if (divisor->opcode != Opcode::Constant) return std::nullopt;
  const double number = divisor->literal.real();
  int exponent = 0;
  const bool isPowerOfTwo = std::abs(std::frexp(number, &exponent)) == 0.5 && std::abs(exponent) < 126;
  return isPowerOfTwo ? std::optional(1 / number) : std::nullopt;
}

/// Whether it is a sigmoid's 1 + exp(x), which is only approximate itself.
bool isOnePlusExp(const Value& value) {
  return value->opcode == Opcode::Add && value->operands[0]->opcode == Opcode::Constant &&
         value->operands[1]->opcode == Opcode::Exp;
}

}  // namespace

Point Point::with(const Indices& variables, const Indices& values) const {
  Point point{bindings, activity};
  bindIndices(point.bindings, variables, values);
  return point;
}

Code Emitter::emit(const Value& value, Point& point) {
  for (const auto* values : {&point.known, &defined_}) {
    if (const auto found = values->find(value.get()); found != values->end()) return found->second;
  }
  Code code = compute(value, point);
  if (value->roundedTo)
    code.text = shader_.bind("float", castText(shader_, code.text, value.type(), *value->roundedTo));
  return point.known[value.get()] = std::move(code);
}

std::string Emitter::emitOrZero(const Value& value, Point& point) {
  const std::string text = emit(value, point).text;
  const std::string& exists = point.activity.exists.text;
  return exists.empty() ? text : shader_.bind("float", selectText(exists, text, "0.0"));
}

void Emitter::defineWhatFollows(const Value& body) {
  const auto isDefined = [&](const Value& node) {
    return node->opcode == Opcode::Constant || defined_.contains(node.get());
  };
  for (const Value& node : nodesOf(body)) {
    // A size is left to its cast, which may need only 32 bits of it.
    const bool castsSize = node->opcode == Opcode::Cast && node->operands[0]->opcode == Opcode::Index &&
                           !node->operands[0]->indices[0].hasIndex();
    if (castsSize ||
        (node->indices.empty() && !node->operands.empty() && std::ranges::all_of(node->operands, isDefined)))
      define(node, emitAt(node, {}));
  }
}

Code Emitter::emitGuard(const Value& value, Point& point) {
  const Value& taken = value->operands[0];
  const Value& other = value->operands[1];
  const Indices tests = substitute(value->indices, point.bindings);
  if (std::ranges::any_of(tests, [](const Expr& test) { return provablyLess(test, 0); }))
    return emit(other, point);
  Code condition = shader_.condition(tests);
  if (condition.text.empty()) return emit(taken, point);
  condition.text = shader_.bind("bool", condition.text);
  const std::string type = glslType(value.type());

  // Padding does not branch: the loads are made safe, and the result is chosen afterwards.
  if (other->opcode == Opcode::Constant) {
    Code inside = emitAt(taken, {point.bindings, point.activity.under(condition)});
    if (taken->opcode == Opcode::Load && other->literal.integer() == 0) return inside;
    return {shader_.bind(type, selectText(condition.text, inside.text, emit(other, point).text)),
            inside.varies || condition.varies};
  }

  Code result{shader_.declare(type, literalText(shader_, value.type(), {})), condition.varies};
  for (const bool isTaken : {true, false}) {
    const Code here{isTaken ? condition.text : '!' + condition.text, condition.varies};
    shader_.open(isTaken ? concat("if (", condition.text, ')') : "else");
    // A vector load is valid only if its first lane is, and a branch that varies does not promise that.
    const bool needsGuard = condition.varies && shader_.target().isSimd();
    const Activity activity = point.activity.under(needsGuard ? here : Code());
    const Code side = emitAt(isTaken ? taken : other, {point.bindings, activity});
    shader_.line(result.text, " = ", side.text, ';');
    result.varies = result.varies || side.varies;
    shader_.close();
  }
  return result;
}

Code Emitter::emitLookup(const Value& value, Point& point) {
  const Code position = emit(value->operands[0], point);
  const Expr extent = extentsOf(value->indices)[0];
  const ElementType type = value->operands[0].type();
  const std::string last = castText(shader_, shader_.index(extent - 1).text, ElementType::Int32, type);
  const std::string capped =
      shader_.bind(glslType(type), operationText(shader_, Opcode::Min, type, {position.text, last}));
  const std::string clamped =
      castText(shader_, operationText(shader_, Opcode::Max, type, {capped, literalText(shader_, type, {})}),
               type, ElementType::Int32);
  Point inner = point.with(value->indices, {shader_.variable({clamped, position.varies}, extent)});
  // An axis that turns out to be empty has no position to clamp to.
  inner.activity.guard = both(inner.activity.guard, shader_.condition({extent - 1}));
  return emit(value->operands[1], inner);
}

Code Emitter::emitSearch(const Value& value, const Point& point) {
  const Expr extent = extentsOf(value->indices)[0];
  const std::string low = shader_.declare("int", "0");
  const std::string high = shader_.declare("int", shader_.index(extent).text);
  shader_.open(concat("while (", low, " < ", high, ')'));
  const Expr middle = shader_.variable({concat(low, " + (", high, " - ", low, ") / 2"), true}, extent);
  const std::string holds = emitAt(value->operands[0], point.with(value->indices, {middle})).text;
  const std::string name = shader_.index(middle).text;
  shader_.line(high, " = ", selectText(holds, name, high), "; ", low, " = ",
               selectText(holds, low, name + " + 1"), ';');
  shader_.close();
  return {low, true};
}

Code Emitter::compute(const Value& value, Point& point) {
  switch (value->opcode) {
    case Opcode::Constant: return {literalText(shader_, value.type(), value->literal)};
    case Opcode::Index: return shader_.wideIndex(substitute(value->indices[0], point.bindings));
    case Opcode::Load:
      return buffers_.load(*value->stage, substitute(value->indices, point.bindings), point.activity);
    case Opcode::Guard: return emitGuard(value, point);
    case Opcode::Lookup: return emitLookup(value, point);
    case Opcode::Search: return emitSearch(value, point);
    case Opcode::Reduce: {
      std::vector<Point> alone{point};
      emitReduction(value, alone);
      return alone[0].known.at(value.get());
    }
    default: break;
  }
  // A position that is only wanted in 32 bits must not make the kernel need 64.
  const Value& first = value->operands[0];
  if (value->opcode == Opcode::Cast && first->opcode == Opcode::Index) {
    const Expr index = substitute(first->indices[0], point.bindings);
    if (index.range().low >= INT32_MIN && index.range().high <= INT32_MAX) {
      const Code narrow = shader_.index(index);
      return {shader_.bind(glslType(value.type()),
                           castText(shader_, narrow.text, ElementType::Int32, value.type())),
              narrow.varies};
    }
  }

  Strings operands;
  bool varies = false;
  for (const Value& operand : value->operands) {
    Code code = emit(operand, point);
    operands.push_back(std::move(code.text));
    varies = varies || code.varies;
  }
  // A driver may drop a pair of conversions, though the first of them rounds.
  if (value->opcode == Opcode::Cast && first->opcode == Opcode::Cast && isReal(first.type()) &&
      byteSize(first.type()) >= 4 && byteSize(first->operands[0].type()) >= 4 && byteSize(value.type()) >= 4)
    operands[0] = opaqueText(shader_, operands[0], first.type());
  if (isReal(first.type()) && operands.size() == 2) return {emitFloatOperation(value, operands), varies};
  const std::string text =
      value->opcode == Opcode::Cast      ? castText(shader_, operands[0], first.type(), value.type())
      : value->opcode == Opcode::Bitcast ? bitcastText(shader_, operands[0], value.type())
      : value->opcode == Opcode::Select  ? selectText(operands[0], operands[1], operands[2])
                                         : operationText(shader_, value->opcode, first.type(), operands);
  return {shader_.bind(glslType(value.type()), text), varies};
}

std::string Emitter::emitFloatOperation(const Value& value, Strings operands) {
  const Opcode opcode = value->opcode;
  const ElementType type = value->operands[0].type();
  const bool isArithmetic = opcode >= Opcode::Add && opcode <= Opcode::Div;
  // Whatever it is told, lavapipe takes x * 0, x - x and 0 / x to be 0, and x / 0 to be undefined.
  const bool cancels = operands[0] == operands[1] && opcode != Opcode::Add && opcode != Opcode::Mul;
  if (cancels) operands[1] = opaqueText(shader_, operands[1], type);
  for (std::string& operand : operands) {
    if (isArithmetic && operand == literalText(shader_, type, {}))
      operand = opaqueText(shader_, operand, type);
  }
  std::string text;
  if (const auto inverse = opcode == Opcode::Div ? exactInverse(value->operands[1]) : std::nullopt) {
    text = concat(operands[0], " * ", literalText(shader_, type, Scalar::ofReal(*inverse)));
  } else if (opcode == Opcode::Div && isOnePlusExp(value->operands[1])) {
    text = join(operands, " / ");
  } else {
    text = operationText(shader_, opcode, type, operands);
  }
  // Without `precise`, a driver may regroup the operation with its neighbours.
  return shader_.bind(concat(isArithmetic ? "precise " : "", glslType(value.type())), text);
}

std::string Emitter::declareAccumulator(const Value& reduction) {
  const ElementType type = reduction.type();
  return shader_.declare(glslType(type), literalText(shader_, type, identityOf(reduction->combiner, type)));
}

void Emitter::accumulate(const Value& reduction, const std::string& accumulator, const std::string& term) {
  shader_.line(accumulator, " = ",
               operationText(shader_, reduction->combiner, reduction.type(), {accumulator, term}), ';');
}

std::string Emitter::declareSum(const Value& reduction) {
  if (!sumsInHalf_) return declareAccumulator(reduction);
  shader_.extension("GL_EXT_shader_explicit_arithmetic_types_float16");
  return shader_.declare("float16_t", "0.0hf");
}

void Emitter::multiplyAdd(const std::string& sum, const std::string& left, const std::string& right) {
  const auto factor = [&](const std::string& value) {
    return sumsInHalf_ ? shader_.bind("float16_t", concat("float16_t(", value, ')')) : value;
  };
  shader_.line(sum, " = fma(", factor(left), ", ", factor(right), ", ", sum, ");");
}

std::string Emitter::finishSum(const std::string& sum) {
  return sumsInHalf_ ? shader_.declare("float", concat("float(", sum, ')')) : sum;
}

// Left alone, LLVM finishes one sum after another, each just before its store or the end of its loop. That is
// slow, since a sum waits on itself and the operands that they share are spilled. So every sum is made to
// depend on all, through a value that is always zero.
void Emitter::keepInStep(const Strings& sums) {
  if (!shader_.target().isSimd() || sums.size() < 4) return;
  Strings bits;
  for (const std::string& sum : sums) bits.push_back(concat("floatBitsToUint(", sum, ')'));
  const std::string zero = shader_.declare("uint", concat("gl_WorkGroupID.z & (", join(bits, " ^ "), ')'));
  for (size_t i = 0; i < sums.size(); ++i)
    shader_.line(sums[i], " = uintBitsToFloat(", bits[i], " ^ ", zero, ");");
}

void Emitter::emitReduction(const Value& reduction, std::vector<Point>& points) {
  // The budget is in multiply-adds, so a costlier term is unrolled less.
  const int64_t cost = reduction->isContraction ? 1 : 2 * std::ssize(nodesOf(reduction->operands[0]));
  emitReduction(reduction, points,
                shader_.target().unrollBudget / (cost * std::max<int64_t>(std::ssize(points), 4)));
}

void Emitter::emitReduction(const Value& reduction, std::vector<Point>& points, int64_t mostSteps) {
  const Value& term = reduction->operands[0];
  const bool isProduct = reduction->isContraction && isReal(reduction.type());
  std::vector<Code> totals;
  for (size_t i = 0; i < points.size(); ++i)
    totals.push_back({isProduct ? declareSum(reduction) : declareAccumulator(reduction)});

  // With no loop left around a long product, LLVM can take a minute over the one basic block.
  constexpr int64_t longestWithoutLoop = 32;
  if (const Expr steps = product(extentsOf(reduction->indices));
      steps.isConstant() && steps.constant() > longestWithoutLoop) {
    mostSteps = std::min(mostSteps, steps.constant() / 2);
  }
  Strings sums;
  for (const Code& total : totals) sums.push_back(total.text);
  bool isInStep = false;
  const auto tie = [&] {
    if (isProduct && reduction.type() == ElementType::Float32 && !sumsInHalf_) keepInStep(sums);
    isInStep = true;
  };
  emitLoops(
      shader_, extentsOf(reduction->indices), mostSteps,
      [&](const Indices& step) {
        isInStep = false;
        for (size_t i = 0; i < points.size(); ++i) {
          Point point = points[i].with(reduction->indices, step);
          Code& total = totals[i];
          if (isProduct) {
            const Code right = emit(term->operands[1], point);
            const Code left = emit(term->operands[0], point);
            multiplyAdd(total.text, left.text, right.text);
            total.varies = total.varies || left.varies || right.varies;
          } else {
            const Code value = emit(term, point);
            accumulate(reduction, total.text, value.text);
            total.varies = total.varies || value.varies;
          }
        }
      },
      tie);
  if (!isInStep) tie();
  for (size_t i = 0; i < points.size(); ++i)
    points[i].known[reduction.get()] = {isProduct ? finishSum(totals[i].text) : totals[i].text,
                                        totals[i].varies};
}

void Emitter::emitResult(const Stage& kernel, Point& point, const Code& condition) {
  buffers_.store(substitute(kernel.axes, point.bindings), emit(kernel.body, point).text, condition);
}

void Emitter::emitResults(const Stage& kernel, std::vector<Point>& points) {
  const auto conditionOf = [](const Point& point) {
    return both(point.activity.exists, point.activity.isUseful);
  };
  for (std::span<Point> rest(points); !rest.empty();) {
    const Code condition = conditionOf(rest[0]);
    std::vector<Indices> run;
    for (const Point& point : rest.first(std::min<size_t>(rest.size(), quad))) {
      if (conditionOf(point).text == condition.text) run.push_back(substitute(kernel.axes, point.bindings));
    }
    if (!buffers_.canStoreTogether(run)) run.resize(1);
    Strings values;
    for (Point& point : rest.first(run.size())) values.push_back(emit(kernel.body, point).text);
    if (run.size() == 1) {
      buffers_.store(run[0], values[0], condition);
    } else {
      buffers_.storeTogether(run[0], values, condition);
    }
    rest = rest.subspan(run.size());
  }
}

void Emitter::emitResultsApart(const Stage& kernel, std::vector<Point>& points) {
  if (!shader_.target().isSimd()) return emitResults(kernel, points);
  shader_.open("if (arguments.result != 0l)");  // always
  emitResults(kernel, points);
  shader_.close();
}

}  // namespace kiln::vulkan
