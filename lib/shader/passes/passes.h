// The passes over the shader IR, in the order in which `lowerShader` runs them. Each has a file of its own.
#pragma once

#include "lib/shader/builder.h"

namespace kiln::shader {

struct LoweringChoices {
  /// The sizes that change at each step of a decoder. Whatever depends on them goes in the table.
  std::vector<Expr> growingSizes{};
  /// Keep 64-bit integers even if the target lacks them, since a plugin's code is written for them.
  bool keepsInt64 = false;
};

/// Leaves only instructions that a printer can spell directly. Throws InputError for what the target cannot
/// do.
void lowerShader(Shader& shader, const Target& target, const LoweringChoices& choices = {});

/// Applies the workarounds that the target's `quirks` ask for.
void workAroundLavapipe(Shader& shader, const Target& target);

/// Makes one access of four adjacent elements, where they are provably aligned.
void vectoriseAccesses(Shader& shader, const Target& target);
/// Whether the access is at a known place within an aligned group of `width`, all of which are in the array.
bool fitsVector(const Instruction& access, const Array& array, const Target& target, int width);

/// Replaces `Load` and `Store` with accesses of bindings or addresses, in the types that the target can
/// store.
void lowerStorage(Shader& shader, const Target& target);
/// Whether the array is accessed as 32-bit words, whatever it holds.
bool isStoredAsWords(const Array& array, const Target& target);

/// Replaces expressions with integer arithmetic, and chooses the sizes that the host passes, after any that
/// the shader lists already. Those that do not fit in the push constants go in the table.
void lowerIndices(Shader& shader, const Target& target, const std::vector<Expr>& growingSizes = {});

/// Sends each access of an array that takes several bindings to the one that has the element.
void splitBindings(Shader& shader, const Target& target);

/// Keeps drivers from changing the results of exact arithmetic. docs/floating-point.md has the contract.
void enforceFloatContract(Shader& shader, const Target& target);

/// Computes types of under 32 bits in 32, rounding or wrapping after each operation, and spells out ONNX's
/// Cast.
void lowerSmallTypes(Shader& shader, const Target& target);

/// Has a GPU take 4-bit codes from their words by way of bytes.
void spreadNibbles(Shader& shader, const Target& target);
/// Between a float and its uint32 code in a low-precision format. Encoding rounds to nearest even.
Id encodeFloat(Builder& b, Id value, ElementType format);
Id decodeFloat(Builder& b, Id code, ElementType format);

/// Holds each 64-bit integer as two words, the low one first.
void pairWords(Shader& shader, const Target& target);

/// Replaces the operations that devices lack, or compute with another meaning or too little precision.
void lowerMaths(Shader& shader, const Target& target);

/// Removes each barrier that separates no two accesses of shared memory of which one is a write.
void removeNeedlessBarriers(Shader& shader);

}  // namespace kiln::shader
