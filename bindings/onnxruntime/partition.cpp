// Whether kiln takes a node depends on its attributes, its types and what is known of its inputs. So the
// importer itself is asked, about ranges of the nodes in topological order. No path can leave such a range
// and come back, which is what fusing it needs.
#include "bindings/onnxruntime/partition.h"

#include <algorithm>
#include <set>

#include "bindings/onnxruntime/submodel.h"

namespace kiln::provider {
namespace {

using Range = std::span<const Ort::ConstNode>;

/// The values of the range that something outside it reads.
Values outputsOf(Range range) {
  std::set<size_t> inside;
  for (const Ort::ConstNode& node : range) inside.insert(node.GetId());
  const auto isOutside = [&](const Ort::ValueInfoConsumerProducerInfo& use) {
    return !inside.contains(use.node.GetId());
  };
  Values outputs;
  for (const Ort::ConstNode& node : range) {
    for (const Ort::ConstValueInfo& value : node.GetOutputs()) {
      if (value && (value.IsGraphOutput() || std::ranges::any_of(value.GetConsumers(), isOutside)))
        outputs.push_back(value);
    }
  }
  return outputs;
}

/// Returns why kiln does not take the range, or nothing if it does.
std::string refusalOf(Ort::ConstGraph graph, Range range, const std::string& options) {
  try {
    const Submodel model(graph, range, outputsOf(range));
    const kiln_source source = model.source();
    const kiln_status status = kiln_check_support(&source, options.c_str());
    if (status != KILN_OK && status != KILN_ERROR_INPUT) throw std::runtime_error(kiln_compile_last_error());
    return status == KILN_OK ? "" : kiln_compile_last_error();
  } catch (const Unsupported& error) {
    return error.what();
  }
}

/// Doubles the length until it fails and then bisects, so the work is in proportion to the result.
size_t longestPrefix(size_t count, const std::function<bool(size_t)>& isTaken) {
  size_t taken = 0;
  size_t refused = count + 1;
  while (taken + 1 < refused) {
    const size_t length = refused > count ? std::min(2 * taken + 1, count) : (taken + refused) / 2;
    (isTaken(length) ? taken : refused) = length;
  }
  return taken;
}

}  // namespace

std::vector<Nodes> findSupportedGroups(
    Ort::ConstGraph graph, const std::string& options,
    const std::function<void(Ort::ConstNode, const std::string&)>& onRefusal) {
  const Nodes nodes = graph.GetNodes();
  if (!nodes.empty() && refusalOf(graph, nodes, options).empty()) return {nodes};
  std::vector<Nodes> groups;
  for (Range rest = nodes; !rest.empty();) {
    std::string refusal;
    const size_t length = longestPrefix(rest.size(), [&](size_t some) {
      refusal = refusalOf(graph, rest.first(some), options);
      return refusal.empty();
    });
    if (length == 0) onRefusal(rest[0], refusal);
    if (length > 0) groups.emplace_back(rest.begin(), rest.begin() + length);
    rest = rest.subspan(std::max<size_t>(length, 1));
  }
  return groups;
}

}  // namespace kiln::provider
