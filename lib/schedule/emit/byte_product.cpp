#include "lib/schedule/emit/byte_product.h"

#include <algorithm>

#include "kiln/kernel/traversal.h"

namespace kiln::codegen {
namespace {

using enum ElementType;
using enum Opcode;

bool isZero(const Value& value) {
  if (value->opcode == Cast) return isZero(value->operands[0]);
  if (value->opcode == Constant) return value->literal.integer() == 0;
  return value->stage && value->stage->data &&
         value->stage->data->bytes().view().find_first_not_of('\0') == std::string_view::npos;
}

bool isByte(const Value& value) {
  if (value->opcode == Constant) return value->literal.integer() >= -128 && value->literal.integer() <= 255;
  return value->opcode == Cast && (value->operands[0].type() == Int8 || value->operands[0].type() == Uint8);
}

/// What must be added to every element of the operand, padding included, to make it a signed byte.
std::optional<Value> findZeroPoint(const Value& operand, const Indices& depth) {
  Value inside = operand;
  while (inside->opcode == Guard && isZero(inside->operands[1])) inside = inside->operands[0];
  const Value codes = inside->opcode == Sub ? inside->operands[0] : inside;
  const Value zero = inside->opcode == Sub ? inside->operands[1] : number(Int32, 0);
  if (codes->opcode != Cast || !isByte(codes) || !isByte(zero) ||
      std::ranges::any_of(depth, [&](const Expr& step) { return mentions(zero, step); }))
    return std::nullopt;
  return codes->operands[0].type() == Uint8 ? zero - 128 : zero;
}

}  // namespace

bool multipliesBytes(const Contraction& contraction) {
  const Indices& depth = contraction.reduction->indices;
  return contraction.reduction.type() == Int32 && findZeroPoint(contraction.left, depth) &&
         findZeroPoint(contraction.right, depth);
}

void setByteOperand(Emitter& emitter, const Value& value, const Point& corner, const TileOf& side,
                    const AxisGroup& depth, TileSide& result) {
  const Value zero = findZeroPoint(value, depth.variables).value_or(Value());
  const TileOperand byte = tileOperand(emitter, value + zero, corner, side, depth);
  result.element = [byte, &b = emitter.builder()](const Expr& offset, const SlabStep& at) {
    Id word;
    for (int i = 0; i < quad; ++i) {
      const Id code = byte(offset, {at.slab, at.slabDepth * quad, at.step * quad + i});
      word =
          word ? b.add({shader::Op::InsertBits, Int32, {word, code, b.integer(8 * i), b.integer(8)}}) : code;
    }
    return word;
  };
  if (isZero(zero)) return;
  result.zeroPoint = [=, &emitter](const Expr& offset) {
    Point point = corner;
    bindTileElement(emitter.builder(), side.axes, side.tile, side.size, offset, point);
    return emitter.emit(zero, point);
  };
}

void addDotProduct(Builder& b, Variable sum, Id left, Id right, bool hasInstruction) {
  if (hasInstruction)
    return b.assign(sum, b.apply(Add, {b.add({shader::Op::DotProduct, Int32, {left, right}}), b.read(sum)}));
  Id total = b.read(sum);
  for (int i = 0; i < quad; ++i) {
    const auto byteOf = [&](Id word) {
      return b.add({shader::Op::ExtractBits, Int32, {word, b.integer(8 * i), b.integer(8)}});
    };
    total = b.apply(Add, {b.apply(Mul, {byteOf(left), byteOf(right)}), total});
  }
  b.assign(sum, total);
}

}  // namespace kiln::codegen
