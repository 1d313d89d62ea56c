#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "kiln/kernel/traversal.h"
#include "lib/lower/passes/merging.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

/// The stage whose bytes this one merely copies, or null.
const Stage* originalOf(const Stage& copy) {
  const Stage* source = copy.body->stage;
  const bool isSame = source && !source->data && source->type == copy.type && source->shape == copy.shape &&
                      storageOffset(*source, copy.body->indices) == flatten(copy.axes, copy.shape);
  return isSame ? source : nullptr;
}

bool updatesFrom(const Stage& scatter, const Stage& base) {
  return std::ranges::count(nodesOf(scatter.body), &base, [](const Value& node) { return node->stage; }) > 1;
}

/// Moves a scatter's updates into a kernel of their own, which it returns.
Stage& computeUpdatesFirst(Stage& scatter, Program& program) {
  const Indices variables = scatter.body->indices;
  const Value update = scatter.body->operands[2];
  program.setLabel(scatter.label);
  Stage& updates = tabulated(update, variables, program);
  updates.segment = scatter.segment;
  scatter.body = replaceNode(scatter.body, update, updates(variables));
  return updates;
}

bool loads(const Value& value, const Stage* stage) { return std::ranges::count(sourcesOf(value), stage) > 0; }

}  // namespace

void scatterInPlace(LoweredModel& model, const std::vector<const Stage*>& roots) {
  std::unordered_map<const Stage*, const Stage*> lastReaders;
  for (const Stage* kernel : model.stored) {
    for (const Stage* source : sourcesOf(kernel->body)) lastReaders[source] = kernel;
  }
  for (const Stage* root : roots) lastReaders[root] = nullptr;
  std::unordered_map<const Stage*, size_t> places;
  for (const Stage* kernel : model.stored) places.emplace(kernel, places.size());

  std::unordered_set<const Stage*> needless;
  std::vector<Stage*> ordered;
  for (Stage* kernel : model.stored) {
    ordered.push_back(kernel);
    const Stage* base = kernel->body->opcode == Opcode::Scatter ? kernel->body->operands[0]->stage : nullptr;
    const auto isFree = [&](const Stage& stage, const Stage* lastReader) {
      return stage.body && stage.segment == kernel->segment && lastReaders[&stage] == lastReader &&
             ownerOf(stage).body && !updatesFrom(*kernel, stage);
    };
    if (!base || kernel->storage || !isFree(*base, kernel)) continue;
    // The base is a copy that the operator made for itself, so nothing else reads it.
    if (const Stage* original = originalOf(*base); original && original->segment == kernel->segment) {
      const Stage* reader = lastReaders[original];
      // As in x[i] += 1, only the updates still need the original. They are smaller than its copy.
      const bool readsItsPast = reader == kernel && original->body && ownerOf(*original).body &&
                                kernel->body->orderedCount == 0 &&
                                !loads(kernel->body->operands[1], original) &&
                                provablyLess(termCount(kernel->body), product(kernel->shape));
      if (readsItsPast) ordered.insert(ordered.end() - 1, &computeUpdatesFirst(*kernel, model.program));
      if (readsItsPast || (reader && places.at(reader) < places.at(kernel) && isFree(*original, reader) &&
                           !loads(kernel->body, original))) {
        kernel->body = replaceNode(kernel->body, kernel->body->operands[0], wholeStage(*original));
        needless.insert(base);
        base = original;
      }
    }
    kernel->storage = base;
  }
  model.stored = std::move(ordered);
  std::erase_if(model.stored, [&](const Stage* kernel) { return needless.contains(kernel); });
}

}  // namespace kiln
