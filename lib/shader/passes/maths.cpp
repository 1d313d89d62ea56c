#include <map>

#include "kiln/support/error.h"
#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

using enum ElementType;
using enum Opcode;

/// The names of a library function in float32 and in float64. An empty one is not written, and a null
/// one is the device's own.
struct Function {
  const char* single;
  const char* twice = "";
};

std::optional<Id> lowerFloat(Builder& b, const Instruction& instruction) {
  static const std::map<Opcode, Function> library{{IsNan, {"isNan", "isNan"}},
                                                  {Min, {"least", "least"}},
                                                  {Max, {"most", "most"}},
                                                  {Remainder, {"realRemainder", "realRemainder"}},
                                                  {Exp, {"exponential", "wideExp"}},
                                                  {Expm1, {"expm1", "wideExpm1"}},
                                                  {Log, {"logarithm", "wideLog"}},
                                                  {Log1p, {"log1p", "wideLog1p"}},
                                                  {Pow, {"realPower", "widePower"}},
                                                  {Erf, {"erf", "wideErf"}},
                                                  {Tanh, {"hyperTangent", "wideTanh"}},
                                                  {Sin, {"sine", "wideSine"}},
                                                  {Cos, {"cosine", "wideCosine"}},
                                                  {Sqrt, {"exactRoot", nullptr}},
                                                  {Floor, {nullptr, "wideFloor"}},
                                                  {Ceil, {nullptr, "wideCeil"}},
                                                  {Round, {nullptr, "wideRound"}},
                                                  {Tan, {"tangent"}},
                                                  {Asin, {"arcSine"}},
                                                  {Acos, {"arcCosine"}},
                                                  {Atan, {"arcTangent"}},
                                                  {Sinh, {"hyperSine"}},
                                                  {Cosh, {"hyperCosine"}},
                                                  {Asinh, {"areaSine"}},
                                                  {Acosh, {"areaCosine"}},
                                                  {Atanh, {"areaTangent"}}};
  const auto found = library.find(instruction.opcode);
  if (found == library.end()) return std::nullopt;
  const char* name = instruction.from == Float64 ? found->second.twice : found->second.single;
  if (!name) return std::nullopt;
  if (*name == 0)
    throw InputError("it needs a function that kiln does not have in float64; cast the data to float32");
  return b.call(name, instruction.type, instruction.operands);
}

std::optional<Id> lowerInteger(Builder& b, const Instruction& instruction) {
  const Ids& x = instruction.operands;
  const ElementType type = instruction.from;
  switch (instruction.opcode) {
    case Min: return type == Bool ? std::optional(b.apply(And, x)) : std::nullopt;
    case Max: return type == Bool ? std::optional(b.apply(Or, x)) : std::nullopt;
    case Abs: return isSignedInteger(type) ? std::nullopt : std::optional(x[0]);
    case Pow: return b.call("integerPower", type, x);
    // A device's own remainder is undefined for negative operands, and its shifts are for long distances.
    case Remainder: return b.apply(Sub, {x[0], b.apply(Mul, {b.apply(Div, x), x[1]})});
    case ShiftLeft:
    case ShiftRight: {
      const Scalar width = Scalar::ofInteger(bitSize(type));
      const Instruction& distance = b[x[1]];
      if (distance.op == Op::Constant &&
          static_cast<uint64_t>(distance.literal.integer()) < static_cast<uint64_t>(width.integer()))
        return std::nullopt;
      const Id isShort = b.apply(Less, {x[1], b.constant(type, width)});
      const Id zero = b.zero(type);
      return b.select(isShort, b.add(instruction), zero);
    }
    default: return std::nullopt;
  }
}

}  // namespace

void lowerMaths(Shader& shader, const Target& target) {
  rewrite(shader, target, [](Builder& b, const Instruction& instruction) -> std::optional<Id> {
    if (instruction.op != Op::Apply) return std::nullopt;
    return isReal(instruction.from) ? lowerFloat(b, instruction) : lowerInteger(b, instruction);
  });
}

}  // namespace kiln::shader
