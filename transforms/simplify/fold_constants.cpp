#include <algorithm>

#include "kiln/ir/inference.h"
#include "lib/host/run_model.h"
#include "lib/ops/properties.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

/// A result this small is folded however small its operands are.
constexpr int64_t alwaysSmallBytes = 256 << 10;
/// This much work is always worth doing once when compiling, instead of in every run.
constexpr double alwaysCheapWork = 1 << 22;

void replaceWithWeights(Graph& graph, Op* op, const std::vector<Array>& values) {
  for (size_t i = 0; i < values.size(); ++i) graph.makeWeight(op->output(i), values[i]);
  graph.eraseOp(op);
}

/// Returns nothing if a shape is dynamic.
std::optional<int64_t> totalBytes(const Tensors& tensors) {
  int64_t bytes = 0;
  for (const Tensor* tensor : tensors) {
    if (!tensor) continue;
    if (!isStatic(tensor->shape())) return std::nullopt;
    bytes += countBytes(tensor->type(), evaluate(tensor->shape()));
  }
  return bytes;
}

bool breaksUsersLimit(const Op& op) {
  const std::optional<int64_t> limit = op.graph().getIr().rules().foldedBytes;
  return limit &&
         std::ranges::any_of(op.outputs(), [&](Tensor* output) { return totalBytes({output}) > limit; });
}

/// Whether the operator converts a low-precision weight to a larger type. Folding it would enlarge the model.
bool expandsWeight(const Op& op) {
  constexpr int64_t fewElements = 64;
  const Tensor* weight = op.input(0);
  const bool decodes = op.type() == "DequantizeLinear" || (op.type() == "Cast" && isReal(weight->type()));
  return decodes && weight->facts().value && weight->facts().value->size() > fewElements &&
         byteSize(op.output()->type()) > byteSize(weight->type());
}

/// How large the results may be without enlarging the model. A low-rank update is larger than its factors,
/// but is then added to a weight that is as large, and folded into that.
int64_t roomFor(const Op& op, int64_t inputBytes) {
  const Tensor* result = op.output();
  const Op* next = op.outputs().size() == 1 && result->consumers().size() == 1 && !result->isOutput()
                       ? *result->consumers().begin()
                       : nullptr;
  const auto isKnown = [&](const Tensor* input) { return !input || input == result || input->facts().value; };
  if (!next || !std::ranges::all_of(next->inputs(), isKnown)) return inputBytes;
  Tensors others = next->inputs();
  std::erase(others, result);
  const auto bytes = totalBytes(others);
  return totalBytes(next->outputs()) == totalBytes(op.outputs()) && bytes
             ? roomFor(*next, inputBytes + *bytes)
             : inputBytes;
}

/// The host multiplies matrices far faster than it evaluates anything else, so they may be much more work.
std::optional<std::vector<Array>> evaluateProduct(const Op& op) {
  constexpr double mostWork = 5e10;
  if (!ops::hasProperty(op, ops::Expensive)) return std::nullopt;
  try {
    host::Run run{.mostWork = mostWork};
    return host::runOnConstants(op, run);
  } catch (const host::TooMuchWork&) {
    return std::nullopt;
  }
}

}  // namespace

bool foldShapes(Graph& graph) {
  bool changed = false;
  for (Op* op : graph.ops()) {
    std::vector<Array> values;
    for (const Tensor* output : op->outputs()) {
      if (const auto& value = output->facts().value) values.push_back(*value);
    }
    if (values.size() != op->outputs().size() || expandsWeight(*op) || breaksUsersLimit(*op)) continue;
    replaceWithWeights(graph, op, values);
    changed = true;
  }
  return changed;
}

bool foldConstants(Graph& graph) {
  bool changed = false;
  for (Op* op : graph.ops()) {
    if (std::ranges::any_of(op->inputs(), [](const Tensor* input) { return input && !input->facts().value; }))
      continue;
    const auto before = totalBytes(op->inputs());
    const auto after = totalBytes(op->outputs());
    if (!before || !after || expandsWeight(*op) || breaksUsersLimit(*op)) continue;
    const int64_t room = std::max(alwaysSmallBytes, graph.getIr().rules().foldedBytes.value_or(0));
    if (*after > room && *after > roomFor(*op, *before)) continue;
    auto values = evaluateOp(*op, alwaysCheapWork + 4 * static_cast<double>(std::max(*before, *after)));
    if (!values) values = evaluateProduct(*op);
    if (!values) continue;
    replaceWithWeights(graph, op, *values);
    changed = true;
  }
  return changed;
}

}  // namespace kiln
