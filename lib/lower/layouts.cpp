// A layout is a choice of which axis is contiguous. Convolutions choose channels, and the choice flows
// forward through everything else, so no kernel exists only to transpose.
#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "kiln/lower/analysis.h"
#include "kiln/lower/passes.h"

namespace kiln {

void inheritLayout(Stage& stage) {
  if (stage.minorAxis || findContraction(stage)) return;
  std::vector<double> votes(stage.rank());
  for (const Value& load : nodesOf(stage.body, Opcode::Load)) {
    if (load->stage->data) continue;
    for (size_t axis = 0; axis < stage.rank(); ++axis) {
      if (isContiguousAlong(load, stage.axes[axis])) votes[axis] += estimate(product(load->stage->shape));
    }
  }
  const auto best = std::ranges::max_element(votes);
  if (best != votes.end() && *best > 0) stage.minorAxis = best - votes.begin();
}

void alignOperandLayouts(LoweredModel& model) {
  std::unordered_set<const Stage*> settled;
  for (const LoweredPort& output : model.outputs) settled.insert(output.stage);
  for (const Stage* kernel : model.kernels) {
    const auto contraction = findContraction(*kernel);
    if (!contraction || contraction->columnAxes.empty() || !contraction->laneAxis) continue;
    const Expr& column = kernel->axes[*contraction->laneAxis];
    for (const Value& load : nodesOf(contraction->right, Opcode::Load)) {
      if (!load->stage->body || !settled.insert(load->stage).second || isContiguousAlong(load, column))
        continue;
      const auto along =
          std::ranges::find_if(load->indices, [&](const Expr& index) { return index.mentions(column); });
      if (along != load->indices.end())
        model.program.stages()[load->stage->id].minorAxis = along - load->indices.begin();
    }
  }
}

}  // namespace kiln
