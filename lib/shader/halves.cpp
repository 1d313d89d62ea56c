#include "lib/shader/halves.h"

#include <algorithm>

#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

using enum ElementType;

const Type words(Uint32, quad);

bool areOneLoad(const Builder& b, const Ids& values) {
  const Instruction& first = b[values[0]];
  for (int i = 0; i < halvesInQuad; ++i) {
    const Instruction& load = b[values[i]];
    if (load.op != Op::Load || load.format != Float16 || load.operands != first.operands ||
        load.expr != first.expr + i)
      return false;
  }
  return fitsVector(first, b.arrayOf(first.operands[0]), b.target(), halvesInQuad) &&
         mod(first.expr, halvesInQuad) == 0;
}

/// The condition under which all the values are kept, and are otherwise 0, if they have one.
Id commonCondition(const Builder& b, const Ids& values) {
  const auto isChoice = [&](Id value) {
    const Ids& x = b[value].operands;
    return b[value].opcode == Opcode::Select && x[0] == b[values[0]].operands[0] &&
           b[x[2]].op == Op::Constant && b[x[2]].literal.integer() == 0;
  };
  return std::ranges::all_of(values, isChoice) ? b[values[0]].operands[0] : Id();
}

/// The device's conversion rounds too, and takes one instruction where kiln's own rounding takes a dozen.
Id beforeRounding(Builder& b, Id value) {
  const Instruction instruction = b[value];
  const Ids& x = instruction.operands;
  if (instruction.opcode == Opcode::Select) return b.select(x[0], beforeRounding(b, x[1]), x[2]);
  const bool rounds =
      instruction.opcode == Opcode::Cast && instruction.from == Float32 && instruction.format == Float16;
  return rounds ? beforeRounding(b, x[0]) : value;
}

}  // namespace

Id packHalves(Builder& b, const Ids& values) {
  if (const Id condition = commonCondition(b, values)) {
    Ids kept;
    for (const Id value : values) kept.push_back(b[value].operands[1]);
    const Id packed = packHalves(b, kept);
    return b.select(condition, packed, b.zero(words));
  }
  if (areOneLoad(b, values)) {
    const Instruction& first = b[values[0]];
    return b.add({.op = Op::Load,
                  .type = words,
                  .operands = first.operands,
                  .format = Uint32,
                  .expr = floorDiv(first.expr, 2)});
  }
  const auto half = [&](int i) { return b.convert(beforeRounding(b, values[i]), Float16); };
  Ids pairs;
  for (int i = 0; i < halvesInQuad; i += 2)
    pairs.push_back(b.bitcast(b.vector({half(i), half(i + 1)}), Uint32));
  return b.vector(pairs);
}

}  // namespace kiln::shader
