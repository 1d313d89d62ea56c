// Loads become parts of a vector load, which the builder then shares among them. Stores are joined where four
// in a row fill one vector.
#include <algorithm>

#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

void joinStores(Shader& shader, const Target& target) {
  // The stores so far of the vector that is being filled, for each open block.
  std::vector<std::vector<Instruction*>> runs(1);
  for (Instruction& store : shader.code) {
    if (opensBlock(store.op)) runs.emplace_back();
    if (store.op == Op::End) runs.pop_back();
    if (store.op == Op::Else) runs.back().clear();
    if (store.op == Op::Return || store.op == Op::Break) runs.assign(runs.size(), {});
    if (store.op != Op::Store) continue;

    std::vector<Instruction*>& run = runs.back();
    if (!run.empty() && (store.expr != run.back()->expr + 1 || store.operands[1] != run.back()->operands[1]))
      run.clear();
    const Array& array = shader.arrays[shader.code[store.operands[0].index].number];
    if (!fitsVector(store, array, target, quad) || mod(store.expr, quad) != std::ssize(run)) continue;
    run.push_back(&store);
    if (run.size() < quad) continue;

    Instruction joined = *run[0];
    joined.type.width = quad;
    for (size_t i = 1; i < quad; ++i) joined.operands.push_back(run[i]->operands[2]);
    for (Instruction* part : run) *part = {};
    store = std::move(joined);
    run.clear();
  }
}

}  // namespace

bool fitsVector(const Instruction& access, const Array& array, const Target& target, int width) {
  // A guarded load falls back on the start of its array. An empty array has one element bound, but no vector.
  if (access.op == Op::Load && (access.operands[1] || access.operands[2]) && !provablyLess(0, array.count))
    return false;
  const auto keepsAlignment = [&](const Term& term) { return term.coefficient % width == 0; };
  return (byteSize(access.format) == 4 || access.format == ElementType::Float16) && !array.isUpdated &&
         !isStoredAsWords(array, target) && std::ranges::all_of(access.expr.terms(), keepsAlignment) &&
         mod(array.count, width) == 0;
}

void vectoriseAccesses(Shader& shader, const Target& target) {
  // On a SIMD target, adjacent elements belong to different lanes.
  if (target.isSimd()) return;
  joinStores(shader, target);
  rewrite(shader, target, [&](Builder& b, Instruction& load) -> std::optional<Id> {
    if (load.op != Op::Load || load.type.width > 1) return std::nullopt;
    const Array& array = b.arrayOf(load.operands[0]);
    if (!fitsVector(load, array, target, quad)) return std::nullopt;
    const int64_t place = mod(load.expr, quad).constant();
    load.expr = load.expr - place;
    load.type.width = quad;
    return b.component(b.add(std::move(load)), static_cast<int>(place));
  });
}

}  // namespace kiln::shader
