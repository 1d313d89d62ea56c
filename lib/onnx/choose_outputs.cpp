#include "lib/onnx/choose_outputs.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace kiln {
namespace {

/// With all that its subgraphs mention.
void appendReads(const onnx::NodeProto& node, Strings& names) {
  names.insert(names.end(), node.input().begin(), node.input().end());
  for (const auto& attribute : node.attribute()) {
    for (const onnx::NodeProto& inner : attribute.g().node()) appendReads(inner, names);
    for (const auto& output : attribute.g().output()) names.push_back(output.name());
  }
}

template <typename Messages, typename Predicate>
void eraseIf(Messages& messages, const Predicate& isUnwanted) {
  messages.erase(std::remove_if(messages.begin(), messages.end(), isUnwanted), messages.end());
}

void dropUnneededNodes(onnx::GraphProto& graph, Strings pending) {
  std::unordered_map<std::string, const onnx::NodeProto*> producers;
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& name : node.output()) producers[name] = &node;
  }
  std::unordered_set<std::string> needed;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (!name.empty() && needed.insert(name).second && producers.contains(name))
      appendReads(*producers.at(name), pending);
  }
  eraseIf(*graph.mutable_node(), [&](const onnx::NodeProto& node) {
    return std::ranges::none_of(node.output(),
                                [&](const std::string& name) { return needed.contains(name); });
  });
}

Strings tensorNames(const onnx::GraphProto& graph) {
  Strings names;
  for (const auto& node : graph.node()) names.insert(names.end(), node.output().begin(), node.output().end());
  for (const auto& input : graph.input()) names.push_back(input.name());
  for (const auto& weight : graph.initializer()) names.push_back(weight.name());
  return names;
}

}  // namespace

void chooseOutputs(onnx::GraphProto& graph, const Strings& added, const Strings& removed) {
  Strings outputs;
  for (const auto& output : graph.output()) outputs.push_back(output.name());
  const Strings tensors = added.empty() ? Strings() : tensorNames(graph);
  for (const std::string& name : added) {
    if (std::ranges::count(tensors, name) == 0)
      throw UsageError("--checkpoints: the model has no tensor ", quote(name), ". ",
                       suggestName(name, tensors));
    if (std::ranges::count(outputs, name) == 0) graph.add_output()->set_name(outputs.emplace_back(name));
  }
  if (removed.empty()) return;
  for (const std::string& name : removed) {
    if (std::ranges::count(outputs, name) == 0)
      throw UsageError("--remove_outputs: the model has no output ", quote(name), ". ",
                       suggestName(name, outputs));
  }
  const auto isRemoved = [&](const std::string& name) { return std::ranges::count(removed, name) > 0; };
  std::erase_if(outputs, isRemoved);
  if (outputs.empty())
    throw UsageError("--remove_outputs leaves no output; keep one, or add one with --checkpoints");
  eraseIf(*graph.mutable_output(), [&](const auto& output) { return isRemoved(output.name()); });
  dropUnneededNodes(graph, outputs);
}

}  // namespace kiln
