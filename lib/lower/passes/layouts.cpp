// A layout is a choice of which axis is contiguous. Convolutions choose channels, and the choice flows
// forward through everything else, so no kernel exists only to transpose.
#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/merging.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

/// Has the kernel read its right operand from a copy that is contiguous along the columns, and returns the
/// copy. Returns null if too few rows would share it to repay that.
Stage* copyOperand(Stage& kernel, const Contraction& contraction, Program& program) {
  constexpr double fewestRows = 8;
  double rows = 1;
  for (const size_t axis : contraction.rowAxes) rows *= estimate(kernel.shape[axis]);
  if (rows < fewestRows) return nullptr;
  const Expr& column = kernel.axes[*contraction.laneAxis];
  const Indices& inner = contraction.reduction->indices;
  Indices variables = joined(kernel.axes, inner);
  std::erase_if(variables, [&](const Expr& variable) {
    return variable == column || !mentions(contraction.right, variable);
  });
  variables.push_back(column);
  program.setLabel(kernel.label);
  Stage& copy = tabulated(contraction.right, variables, program);
  copy.segment = kernel.segment;
  kernel.body =
      replaceNode(kernel.body, contraction.reduction, contract(inner, contraction.left, copy(variables)));
  return &copy;
}

/// A depthwise convolution loads each element once for every tap. If its channels are not contiguous, this
/// has it read a copy in which they are, and returns the copy.
Stage* copyImage(Stage& kernel, const Contraction& contraction, Program& program) {
  constexpr double fewestTaps = 9;
  const std::vector<Value> loads = nodesOf(contraction.left, Opcode::Load);
  const Expr& channel = kernel.axes[*contraction.laneAxis];
  if (loads.size() != 1 || loads[0]->stage->data || isContiguousAlong(loads[0], channel) ||
      !isCompileTimeConstant(contraction.right) || estimate(termCount(contraction.reduction)) < fewestTaps)
    return nullptr;
  const Stage& image = *loads[0]->stage;
  const Indices& position = loads[0]->indices;
  const auto along = std::ranges::find(position, channel);
  if (along == position.end() || estimate(product(image.shape)) > 4 * estimate(product(kernel.shape)))
    return nullptr;
  program.setLabel(kernel.label);
  Stage& copy = program.compute(image.type, image.shape, std::cref(image));
  copy.segment = kernel.segment;
  copy.minorAxis = along - position.begin();
  kernel.body = replaceNode(kernel.body, loads[0], copy(position));
  return &copy;
}

}  // namespace

void inheritLayout(Stage& stage) {
  if (stage.minorAxis || stage.isPinned || findContraction(stage)) return;
  const auto last = std::find_if(stage.axes.rbegin(), stage.axes.rend(),
                                 [](const Expr& axis) { return !axis.isConstant(); });
  std::vector<double> votes(stage.rank());
  for (const Value& load : nodesOf(stage.body, Opcode::Load)) {
    // What is the same all along the last axis, such as the ids of a gather, has no say against that axis.
    if (load->stage->data || (last != stage.axes.rend() && !mentions(load, *last))) continue;
    for (size_t axis = 0; axis < stage.rank(); ++axis) {
      if (isContiguousAlong(load, stage.axes[axis])) votes[axis] += estimate(product(load->stage->shape));
    }
  }
  const auto best = std::ranges::max_element(votes);
  if (best != votes.end() && *best > 0) stage.minorAxis = best - votes.begin();
}

void alignOperandLayouts(LoweredModel& model) {
  std::unordered_map<const Stage*, int> loadCounts;
  for (const Stage* kernel : model.stored) {
    for (const Value& load : nodesOf(kernel->body, Opcode::Load)) ++loadCounts[load->stage];
  }
  std::vector<Stage*> kernels;
  for (Stage* kernel : model.stored) {
    const auto contraction = findContraction(*kernel);
    if (contraction && contraction->laneAxis && !contraction->columnAxes.empty() &&
        contraction->right->stage) {
      Stage& source = model.program.stages()[contraction->right->stage->id];
      const Expr& column = kernel->axes[*contraction->laneAxis];
      const Indices& position = contraction->right->indices;
      const auto along =
          std::ranges::find_if(position, [&](const Expr& index) { return index.mentions(column); });
      if (source.data || isContiguousAlong(contraction->right, column)) {
        // It is packed, or already in order.
      } else if (source.body && !source.isPinned && loadCounts[&source] == 1) {
        source.minorAxis = along - position.begin();
      } else if (Stage* copy = copyOperand(*kernel, *contraction, model.program)) {
        kernels.push_back(copy);
      }
    }
    if (contraction && contraction->laneAxis && contraction->columnAxes.empty()) {
      if (Stage* copy = copyImage(*kernel, *contraction, model.program)) kernels.push_back(copy);
    }
    kernels.push_back(kernel);
  }
  model.stored = std::move(kernels);
}

}  // namespace kiln
