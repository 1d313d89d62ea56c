// 64-bit integers on a target that has none. Each is a uvec2, with its low word first.
#pragma once

#include "lib/shader/shader.h"

namespace kiln::vulkan {

inline bool isWordPair(const Shader& shader, ElementType type) {
  return shader.pairsWords() && byteSize(type) == 8 && !isReal(type);
}

std::string pairLiteralText(Scalar value);
/// From any type to a pair.
std::string toPairText(Shader& shader, const std::string& value, ElementType from);
/// From a pair to a float, or else to its low word.
std::string fromPairText(Shader& shader, const std::string& value, ElementType from, ElementType to);
std::string pairOperationText(Shader& shader, Opcode opcode, ElementType type, const Strings& x);

}  // namespace kiln::vulkan
