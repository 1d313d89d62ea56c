// Each operand is written out with the summed axes last, so that every result is a dot product of two rows.
#include "lib/host/matmul.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kiln/kernel/evaluator.h"
#include "kiln/kernel/traversal.h"
#include "kiln/support/parallel.h"

namespace kiln::host {
namespace {

int64_t countOf(const Indices& variables) { return product(extentsOf(variables)).constant(); }

size_t countBinders(const Value& value) {
  return std::ranges::count_if(nodesOf(value), [](const Value& node) { return bindsVariables(*node.get()); });
}

std::vector<float> tabulate(const Value& operand, const Indices& axes) {
  Stage table;
  table.shape = extentsOf(axes);
  table.axes = axes;
  table.body = operand;
  const Array array = evaluateStage(table);
  std::vector<float> values(array.size());
  std::memcpy(values.data(), array.bytes().data(), array.bytes().size());
  return values;
}

/// Short runs are summed in float32, which the compiler vectorises, and their totals in float64.
float dot(const float* left, const float* right, int64_t depth) {
  constexpr int64_t width = 8;
  constexpr int64_t runLength = 64 * width;
  double total = 0;
  int64_t k = 0;
  while (k + width <= depth) {
    std::array<float, width> sums{};
    for (const int64_t end = std::min(k + runLength, depth); k + width <= end; k += width) {
#pragma GCC unroll 8
      for (int64_t lane = 0; lane < width; ++lane) sums[lane] += left[k + lane] * right[k + lane];
    }
    for (const float sum : sums) total += sum;
  }
  for (; k < depth; ++k) total += left[k] * right[k];
  return static_cast<float>(total);
}

}  // namespace

void computeMatmul(Stage& stage, Program& constants, Run& run) {
  constexpr int64_t leastReuse = 4;
  constexpr int64_t largestTable = 1 << 26;
  constexpr int64_t rowsInTask = 32;
  const std::vector<Value> reductions = nodesOf(stage.body, Opcode::Reduce);
  if (reductions.size() != 1) return;
  const Value& sum = reductions[0];
  const Value& term = sum->operands[0];
  // With no variable bound around it, the sum depends only on the axes of the stage.
  if (sum.type() != ElementType::Float32 || sum->combiner != Opcode::Add || term->opcode != Opcode::Mul ||
      countBinders(sum) != countBinders(stage.body))
    return;

  Indices shared;
  Indices rows;
  Indices columns;
  for (const Expr& axis : stage.axes) {
    const bool isLeft = mentions(term->operands[0], axis);
    if (mentions(term->operands[1], axis)) {
      (isLeft ? shared : columns).push_back(axis);
    } else if (isLeft) {
      rows.push_back(axis);
    }
  }
  const int64_t batches = countOf(shared);
  const int64_t height = countOf(rows);
  const int64_t width = countOf(columns);
  const int64_t depth = countOf(sum->indices);
  if (std::min(height, width) < leastReuse || batches * std::max(height, width) > largestTable / depth)
    return;
  constexpr int64_t workOfCopy = 24;
  run.spend(static_cast<double>(batches * depth * (2 * height * width + workOfCopy * (height + width))));

  const std::vector<float> left = tabulate(term->operands[0], joined(joined(shared, rows), sum->indices));
  const std::vector<float> right = tabulate(term->operands[1], joined(joined(shared, columns), sum->indices));
  std::string bytes(batches * height * width * sizeof(float), '\0');
  const int64_t tasks = (height + rowsInTask - 1) / rowsInTask;
  forEachInParallel(batches * tasks, [&](int64_t task) {
    const int64_t batch = task / tasks;
    const int64_t first = batch * height + task % tasks * rowsInTask;
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t row = first; row < std::min(first + rowsInTask, (batch + 1) * height); ++row) {
        const float value = dot(&left[row * depth], &right[(batch * width + column) * depth], depth);
        std::memcpy(&bytes[(row * width + column) * sizeof value], &value, sizeof value);
      }
    }
  });
  const Indices position = joined(joined(shared, rows), columns);
  const Stage& result =
      constants.constant({ElementType::Float32, evaluate(extentsOf(position)), Buffer(std::move(bytes))});
  stage.body = replaceNode(stage.body, sum, result(position));
}

}  // namespace kiln::host
