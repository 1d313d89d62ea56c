#include "lib/host/jitter.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "kiln/kernel/traversal.h"

namespace kiln::host {
namespace {

/// A device may reorder the terms of a reduction, and approximates the maths functions.
bool isInexact(const Value& node) {
  using enum Opcode;
  if (!isReal(node.type())) return false;
  if (node->opcode == Reduce) return node->combiner == Add || node->combiner == Mul;
  return node->opcode == Pow || (node->opcode >= Sqrt && node->opcode <= Atanh);
}

/// A fused kernel need not round such a result to 16 bits before it is used.
bool isArithmetic(const Value& node) {
  return isReal(node.type()) && node->opcode >= Opcode::Add && node->opcode <= Opcode::Div;
}

}  // namespace

Array jittered(const Array& result, const Value& body, Run& run) {
  const ElementType type = result.type();
  if (!isReal(type) || byteSize(type) < 2) return result;
  const std::vector<Value> nodes = nodesOf(body);
  if (std::ranges::none_of(nodes, isInexact) &&
      (byteSize(type) > 2 || std::ranges::none_of(nodes, isArithmetic)))
    return result;
  // A GPU may have about this relative error in exp, and the types of 16 bits are moved by their last bit.
  const double most = type == ElementType::Float16    ? 0x1p-10
                      : type == ElementType::Bfloat16 ? 0x1p-7
                                                      : 0x1p-18;
  std::mt19937 random(++run.jitterCount);
  std::vector<double> values = result.reals();
  for (double& value : values) {
    const double moved = value * (1 + most * run.jitter * (static_cast<double>(random()) / 0x1p31 - 1));
    if (std::isfinite(narrowScalar(type, Scalar::ofReal(moved)).real())) value = moved;
  }
  return Array::ofReals(type, result.shape(), values);
}

}  // namespace kiln::host
