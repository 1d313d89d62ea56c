#include "rewrite.h"

#include <bit>
#include <map>

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.hpp>

namespace {

using namespace spv;
using Words = std::vector<uint32_t>;

constexpr size_t headerWords = 5;
constexpr size_t boundWord = 3;

/// A built-in's result becomes `result * (1 + relative) + absolute`.
struct Error {
  float relative;
  float absolute;
};

// Each is inside the bound of the table "Precision of GLSL.std.450 Instructions" in Vulkan's specification.
Error errorOf(uint32_t function) {
  switch (function) {
    case GLSLstd450Exp:
    case GLSLstd450Exp2:
    case GLSLstd450InverseSqrt: return {-0x1p-23F, 0};
    case GLSLstd450Sqrt:
    case GLSLstd450Pow: return {-0x1p-22F, 0};
    case GLSLstd450Log:
    case GLSLstd450Log2: return {0, -0x1p-23F};
    case GLSLstd450Sin:
    case GLSLstd450Cos:
    case GLSLstd450Tan: return {0, 0x1p-12F};
    case GLSLstd450Asin:
    case GLSLstd450Acos:
    case GLSLstd450Atan:
    case GLSLstd450Atan2: return {0x1p-13F, 0};
    default: return {0, 0};
  }
}

class Rewriter {
 public:
  explicit Rewriter(std::span<const uint32_t> header) : head_(header.begin(), header.end()) {}

  /// `words` are the instruction's operands.
  void visit(Op opcode, const Words& words) {
    if (opcode == OpTypeFloat) widths_[words[0]] = words[1];
    if (opcode == OpExecutionMode && words[1] == ExecutionModeSignedZeroInfNanPreserve && words[2] == 32)
      keepsSpecialValues_ = true;
    isInCode_ = isInCode_ || opcode == OpFunction;
    if (!isInCode_) return append(head_, opcode, words);
    if (!rewriteArithmetic(opcode, words) && (keepsSpecialValues_ || !forgetSpecialValues(opcode, words)))
      append(code_, opcode, words);
  }

  Words finish() {
    head_.insert(head_.end(), code_.begin(), code_.end());
    return head_;
  }

 private:
  static void append(Words& section, Op opcode, const Words& operands) {
    section.push_back(static_cast<uint32_t>(operands.size() + 1) << WordCountShift | opcode);
    section.insert(section.end(), operands.begin(), operands.end());
  }

  /// Adds an instruction with a new result, and returns that.
  uint32_t add(Words& section, Op opcode, uint32_t type, Words operands) {
    const uint32_t result = head_[boundWord]++;
    operands.insert(operands.begin(), {type, result});
    append(section, opcode, operands);
    return result;
  }

  uint32_t constant(uint32_t type, float value) {
    const auto wide = std::bit_cast<uint64_t>(static_cast<double>(value));
    return add(head_, OpConstant, type,
               widths_.at(type) == 32
                   ? Words{std::bit_cast<uint32_t>(value)}
                   : Words{static_cast<uint32_t>(wide), static_cast<uint32_t>(wide >> 32U)});
  }

  /// kiln's kernels compute with scalars, so vectors are left alone.
  bool rewriteArithmetic(Op opcode, const Words& words) {
    if ((opcode != OpFDiv && opcode != OpExtInst) || !widths_.contains(words[0]) || widths_[words[0]] < 32)
      return false;
    const uint32_t type = words[0];
    const uint32_t result = words[1];
    if (opcode == OpFDiv) {
      append(code_, OpFMul,
             {type, result, words[2], add(code_, OpFDiv, type, {constant(type, 1), words[3]})});
      return true;
    }
    if (words[3] == GLSLstd450Fma) {
      append(code_, OpFAdd, {type, result, add(code_, OpFMul, type, {words[4], words[5]}), words[6]});
      return true;
    }
    const auto [relative, absolute] = errorOf(words[3]);
    if (widths_[type] != 32 || (relative == 0 && absolute == 0)) return false;
    const uint32_t exact = add(code_, OpExtInst, type, {words.begin() + 2, words.end()});
    append(code_, relative != 0 ? OpFMul : OpFAdd,
           {type, result, exact, constant(type, relative != 0 ? 1 + relative : absolute)});
    return true;
  }

  bool forgetSpecialValues(Op opcode, const Words& words) {
    if (opcode == OpIsNan || opcode == OpIsInf) {
      append(code_, OpCopyObject, {words[0], words[1], add(head_, OpConstantNull, words[0], {})});
      return true;
    }
    // The ordered and the unordered form of each comparison are neighbours.
    if (opcode < OpFOrdEqual || opcode > OpFUnordGreaterThanEqual) return false;
    append(code_, static_cast<Op>(OpFOrdEqual + ((opcode - OpFOrdEqual) ^ 1U)), words);
    return true;
  }

  Words head_;  ///< all that comes before the first function
  Words code_;
  std::map<uint32_t, uint32_t> widths_;  ///< of each float type
  bool isInCode_ = false;
  bool keepsSpecialValues_ = false;
};

}  // namespace

Words rewriteHostilely(std::span<const uint32_t> module) {
  Rewriter rewriter(module.first(headerWords));
  for (std::span rest = module.subspan(headerWords); !rest.empty();) {
    const auto opcode = static_cast<Op>(rest[0] & OpCodeMask);
    const size_t length = rest[0] >> WordCountShift;
    // Only the target `cpu` uses addresses. It is for lavapipe alone, so it is tested on lavapipe as it is.
    if (opcode == OpCapability && rest[1] == CapabilityPhysicalStorageBufferAddresses)
      return {module.begin(), module.end()};
    rewriter.visit(opcode, {rest.begin() + 1, rest.begin() + static_cast<std::ptrdiff_t>(length)});
    rest = rest.subspan(length);
  }
  return rewriter.finish();
}
