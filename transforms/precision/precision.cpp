#include "transforms/precision/precision.h"

#include <algorithm>
#include <set>

#include "lib/ops/properties.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

std::vector<Op*> allOps(const Ir& ir) {
  std::vector<Op*> ops;
  for (const Graph* graph : ir.getAllGraphs()) std::ranges::copy(graph->ops(), std::back_inserter(ops));
  return ops;
}

int64_t weightBytes(const Ir& ir) {
  int64_t bits = 0;
  for (const Graph* graph : ir.getAllGraphs()) {
    for (const Tensor* weight : graph->weights()) bits += weight->data().size() * bitSize(weight->type());
  }
  return bits / 8;
}

void convertEveryGraph(Ir& ir, const std::function<void(Graph&)>& convert) {
  for (Graph* graph : ir.getAllGraphs()) {
    convert(*graph);
    pruneWeights(*graph);
  }
  ir.verify();
}

}  // namespace

Strings markSkipped(Ir& ir, const PrecisionOptions& options) {
  const std::set<std::string> names(options.skippedNames.begin(), options.skippedNames.end());
  std::set<std::string> unmatched = names;
  if (names.empty() && options.skippedTypes.empty()) return {};
  for (Op* op : allOps(ir)) {
    bool isSkipped = std::ranges::count(options.skippedTypes, op->type()) > 0;
    for (const std::string& name : {op->name(), op->output()->name()}) {
      isSkipped = isSkipped || names.contains(name);
      unmatched.erase(name);
    }
    if (isSkipped) op->graph().keepPrecision(op);
  }
  return {unmatched.begin(), unmatched.end()};
}

Strings narrowableLayers(const Ir& ir) {
  std::vector<Op*> layers = allOps(ir);
  std::erase_if(layers, [](const Op* op) { return op->keepsPrecision() || ops::weightUsesOf(*op).empty(); });
  std::map<std::string, int> counts;
  for (const Op* op : layers) ++counts[op->name()];
  Strings names;
  for (const Op* op : layers)
    names.push_back(op->name().empty() || counts[op->name()] > 1 ? op->output()->name() : op->name());
  return names;
}

std::string applyPrecision(Ir& ir, const PrecisionOptions& options) {
  const int64_t before = weightBytes(ir);
  const bool hasHalfActivations = options.activations == ElementType::Float16;
  const bool quantises = options.format > Precision::Float16;
  if (!quantises || hasHalfActivations) convertEveryGraph(ir, convertToFloat32);
  if (quantises) convertEveryGraph(ir, [&](Graph& graph) { quantiseWeights(graph, options); });
  if (options.format == Precision::Float16 || hasHalfActivations)
    convertEveryGraph(ir, [&](Graph& graph) { convertToFloat16(graph, hasHalfActivations); });
  int64_t inBytes = 0;
  if (options.activations == ElementType::Int8)
    convertEveryGraph(ir, [&](Graph& graph) { inBytes += quantiseActivations(graph); });
  const auto isOverridable = [](const Tensor* input) {
    return input->defaultValue() && isReal(input->type());
  };
  const auto overridable = std::ranges::count_if(ir.getMainGraph().inputs(), isOverridable);
  return concat(
      options.format, ": the weights go from ", before, " to ", weightBytes(ir), " bytes",
      options.activations != ElementType::Int8
          ? ""
          : concat(
                "; ", inBytes,
                " matmuls compute in int8, which needs 8-bit integer weights with a scale for each channel"),
      overridable == 0
          ? ""
          : concat("; ", overridable, " that are also inputs keep their types; convert them with --passes ",
                   "remove_initializer_from_input"));
}

}  // namespace kiln
