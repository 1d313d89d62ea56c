#include <algorithm>

#include "kiln/codegen/glsl.h"
#include "kiln/codegen/loops.h"
#include "kiln/codegen/packing.h"
#include "kiln/codegen/schedules.h"
#include "kiln/kernel/traversal.h"

namespace kiln::vulkan {
namespace {

/// Whether the largest tensor that `value` loads is contiguous along `variable`.
bool readsAlong(const Value& value, const Expr& variable) {
  const std::vector<Value> loads = nodesOf(value, Opcode::Load);
  const auto size = [](const Value& load) { return estimate(storageBytes(*load->stage)); };
  return !loads.empty() && isContiguousAlong(*std::ranges::max_element(loads, {}, size), variable);
}

/// Leaves the whole workgroup's total in every invocation's accumulator.
void combineAcrossWorkgroup(Emitter& emitter, const Value& reduction, const std::string& total) {
  Shader& shader = emitter.shader();
  const std::string type = glslType(reduction.type());
  const int64_t width = shader.workgroupSize();
  if (shader.target().usesAddresses() && byteSize(reduction.type()) <= 4) {
    shader.extension("GL_KHR_shader_subgroup_shuffle");
    for (int64_t distance = width / 2; distance > 0; distance /= 2) {
      emitter.accumulate(reduction, total,
                         shader.declare(type, concat("subgroupShuffleXor(", total, ", ", distance, "u)")));
    }
    return;
  }
  shader.global(concat("shared ", type, " partials[", width, "];"));
  shader.line("partials[local] = ", total, "; barrier();");
  for (int64_t distance = width / 2; distance > 0; distance /= 2) {
    shader.open(concat("if (local < ", distance, ')'));
    emitter.accumulate(reduction, total, concat("partials[local + ", distance, ']'));
    shader.line("partials[local] = ", total, ';');
    shader.close(" barrier();");
  }
  shader.line(total, " = partials[0];");
}

}  // namespace

bool suitsRowReduction(const Stage& kernel, const Target& target) {
  const Value reduction = findReduction(kernel.body);
  if (!reduction) return false;
  const double length = estimate(product(extentsOf(reduction->indices)));
  if (length < (target.usesAddresses() ? 16 : 64)) return false;
  Value streamed = reduction;
  if (const auto contraction = findContraction(kernel); contraction && contraction->laneAxis) {
    // Tiles are better unless they would have to gather the right operand.
    if (canPack(*contraction) || reduction->indices.size() > 1 || !target.usesAddresses()) return false;
    streamed = contraction->right;
  }
  const bool fewResults = estimate(product(kernel.shape)) < static_cast<double>(target.workgroupSize);
  return fewResults || std::ranges::any_of(reduction->indices, [&](const Expr& variable) {
           return readsAlong(streamed, variable) &&
                  (reduction->indices.size() == 1 || !target.usesAddresses() ||
                   nodesOf(reduction, Opcode::Guard).empty());
         });
}

void emitRowReduction(Emitter& emitter, const Stage& kernel) {
  Shader& shader = emitter.shader();
  const Target& target = shader.target();
  const Value reduction = findReduction(kernel.body);
  const Value& term = reduction->operands[0];
  Indices variables = reduction->indices;
  std::ranges::stable_partition(variables, [&](const Expr& variable) { return !readsAlong(term, variable); });
  const AxisGroup row(variables);
  const AxisGroup results(kernel, storageOrder(kernel));

  constexpr double shortRow = 512;
  constexpr int64_t narrowGroup = 32;
  const int64_t width =
      estimate(row.extent()) < shortRow ? std::min(target.workgroupSize, narrowGroup) : target.workgroupSize;
  const Expr local = shader.localIndex(width);
  Point point;
  results.bindTo(point.bindings, shader.groupIndex(results.extent()));

  const std::string total = emitter.declareAccumulator(reduction);
  const auto addBlock = [&](const Expr& block, const Code& isUseful) {
    Point inner{point.bindings, {{}, isUseful}};
    row.bindTo(inner.bindings, block * width + local);
    std::string value = emitter.emit(term, inner).text;
    if (!isUseful.text.empty()) {
      const Scalar nothing = identityOf(reduction->combiner, reduction.type());
      value = shader.bind(glslType(reduction.type()),
                          selectText(isUseful.text, value, literalText(shader, reduction.type(), nothing)));
    }
    emitter.accumulate(reduction, total, value);
  };
  const Expr blocks = floorDiv(row.extent(), width);
  const Expr rest = mod(row.extent(), width);
  emitLoops(shader, {blocks}, target.usesAddresses() ? 8 : 2,
            [&](const Indices& block) { addBlock(block[0], {}); });
  emitLoop(shader, min(rest, 1),
           [&](const Expr&) { addBlock(blocks, shader.condition({rest - 1 - local})); });

  combineAcrossWorkgroup(emitter, reduction, total);
  point.known[reduction.get()] = {total, true};
  emitter.emitResult(kernel, point, {"local == 0", true});
}

}  // namespace kiln::vulkan
