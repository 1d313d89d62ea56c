// An integer matmul's operand is a tensor of bytes less a zero point, which fusion stores as int32. A GPU
// multiplies the bytes themselves, four at a time, so only those are stored.
#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/merging.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

/// The bytes that the stage widens, or null if it does anything else but subtract from them.
Value bytesIn(const Stage& stage) {
  if (stage.type != ElementType::Int32 || findReduction(stage.body)) return {};
  const bool subtracts = stage.body->opcode == Opcode::Sub;
  const Value& wide = subtracts ? stage.body->operands[0] : stage.body;
  if (wide->opcode != Opcode::Cast) return {};
  const Value& bytes = wide->operands[0];
  return bytes.type() == ElementType::Int8 || bytes.type() == ElementType::Uint8 ? bytes : Value();
}

}  // namespace

void fuseZeroPoints(LoweredModel& model, const Target& target) {
  if (target.isSimd()) return;
  const Readers readers(model.stored);
  for (Stage*& operand : model.stored) {
    Stage* matmul = readers.only(*operand);
    const Value bytes = matmul && findContraction(*matmul) ? bytesIn(*operand) : Value();
    if (!bytes) continue;
    Stage narrow = *operand;
    narrow.type = bytes.type();
    narrow.body = bytes;
    narrow.id = std::ssize(model.program.stages());
    Stage& stored = model.program.stages().emplace_back(std::move(narrow));
    const Value original = operand->body;
    operand->body = replaceNode(original, bytes, bytes->stage ? bytes : stored(stored.axes));
    const Value body = inlined(*operand, matmul->body);
    if (fitsInKernel(*matmul, body, target.bindings)) {
      matmul->body = body;
      operand = bytes->stage ? nullptr : &stored;
    } else {
      operand->body = original;
    }
  }
  std::erase(model.stored, nullptr);
}

}  // namespace kiln
