// A group norm has one statistic for several channels. Seen with an axis for the groups and one for the
// channels in a group, it has a statistic for each row, as a layer norm has.
#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

struct Grouping {
  Expr axis;
  int64_t size;
};

/// How the kernel divides one of its axes to find a statistic.
std::optional<Grouping> findGrouping(const Stage& kernel) {
  if (kernel.body->opcode == Opcode::Scatter || findReduction(kernel.body)) return std::nullopt;
  for (const Value& load : nodesOf(kernel.body, Opcode::Load)) {
    const Value reduction = load->stage->body ? findReduction(load->stage->body) : Value();
    if (!reduction || reduction->isContraction) continue;
    for (const Expr& index : load->indices) {
      const Atom* atom = index.asAtom();
      if (atom && atom->kind == Atom::Kind::FloorDiv &&
          std::ranges::count(kernel.axes, atom->operands[0]) == 1 && atom->operands[1].isConstant() &&
          mod(extentsOf({atom->operands[0]})[0], atom->operands[1]) == 0)
        return Grouping{atom->operands[0], atom->operands[1].constant()};
    }
  }
  return std::nullopt;
}

/// The same kernel over the same memory, with that axis as two.
Stage& withGroupAxis(const Stage& kernel, const Grouping& grouping, Program& program) {
  const std::vector<size_t> order = storageOrder(kernel);
  Shape shape;
  for (const size_t axis : order) {
    const bool isGrouped = kernel.axes[axis] == grouping.axis;
    shape.push_back(floorDiv(kernel.shape[axis], isGrouped ? grouping.size : 1));
    if (isGrouped) shape.emplace_back(grouping.size);
  }
  program.setLabel(kernel.label);
  Stage& view = program.compute(kernel.type, shape, [&](const Indices& at) {
    Indices position(kernel.rank());
    auto next = at.begin();
    for (const size_t axis : order) {
      position[axis] = *next++;
      if (kernel.axes[axis] == grouping.axis) position[axis] = position[axis] * grouping.size + *next++;
    }
    return bodyAt(kernel, position);
  });
  view.storage = &kernel;
  view.segment = kernel.segment;
  view.isPinned = kernel.isPinned;
  return view;
}

}  // namespace

void fuseGroupStatistics(LoweredModel& model, const Target& target) {
  if (target.isSimd()) return;
  for (Stage*& kernel : model.stored) {
    if (const auto grouping = findGrouping(*kernel))
      kernel = &withGroupAxis(*kernel, *grouping, model.program);
  }
  // A row that is not contiguous is read through a GPU's last cache, if the tensor fits there.
  constexpr double cachedElements = 1 << 20;
  fuseStatistics(model, target.bindings, cachedElements);
}

}  // namespace kiln
