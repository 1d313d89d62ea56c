#include "kiln/kernel/traversal.h"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

namespace kiln {
namespace {

/// Memory for the tables of one walk. Taking each entry from the heap would be most of the time of fusion,
/// and more so the more holes a long graph has left there.
struct Scratch {
  std::array<std::byte, 8192> bytes;
  std::pmr::monotonic_buffer_resource memory{bytes.data(), bytes.size()};
};

using Rewritten = std::pmr::unordered_map<const Node*, Value>;

void collect(const Value& value, std::pmr::unordered_set<const Node*>& seen, std::vector<Value>& nodes) {
  if (!seen.insert(value.get()).second) return;
  for (const Value& operand : value->operands) collect(operand, seen, nodes);
  nodes.push_back(value);
}

/// Goes through the builders where new operands or indices may let them simplify.
Value rebuild(Node node) {
  const std::vector<Value>& operands = node.operands;
  if (node.opcode == Opcode::Guard) return guard(node.indices, operands[0], operands[1]);
  if (node.opcode == Opcode::Index) return indexValue(node.indices[0]);
  return Value(std::move(node));
}

Value withOperands(const Value& value, const Rewritten& rewritten) {
  const auto unchanged = [&](const Value& operand) {
    return rewritten.at(operand.get()).get() == operand.get();
  };
  if (std::ranges::all_of(value->operands, unchanged)) return value;
  Node node = *value.get();
  for (Value& operand : node.operands) operand = rewritten.at(operand.get());
  return Value(std::move(node));
}

}  // namespace

std::vector<Value> nodesOf(const Value& value) {
  Scratch scratch;
  std::pmr::unordered_set<const Node*> seen(&scratch.memory);
  std::vector<Value> nodes;
  collect(value, seen, nodes);
  return nodes;
}

std::vector<Value> nodesOf(const Value& value, Opcode opcode) {
  std::vector<Value> nodes = nodesOf(value);
  std::erase_if(nodes, [&](const Value& node) { return node->opcode != opcode; });
  return nodes;
}

std::vector<const Stage*> sourcesOf(const Value& value) {
  std::vector<const Stage*> sources;
  for (const Value& load : nodesOf(value, Opcode::Load)) {
    if (std::ranges::find(sources, load->stage) == sources.end()) sources.push_back(load->stage);
  }
  return sources;
}

bool mentions(const Value& value, const Expr& variable) {
  return std::ranges::any_of(nodesOf(value), [&](const Value& node) {
    return std::ranges::any_of(node->indices, [&](const Expr& index) { return index.mentions(variable); });
  });
}

bool bindsVariables(const Node& node) {
  return (node.opcode >= Opcode::Lookup && node.opcode <= Opcode::Scatter) || node.opcode == Opcode::While;
}

Value rewrite(const Value& value, const std::function<Value(const Value&)>& replace) {
  const std::vector<Value> nodes = nodesOf(value);
  Scratch scratch;
  Rewritten rewritten(nodes.size(), &scratch.memory);
  for (const Value& node : nodes) rewritten[node.get()] = replace(withOperands(node, rewritten));
  return rewritten.at(value.get());
}

Value replaceNode(const Value& value, const Value& original, const Value& replacement) {
  return rewrite(value, [&](const Value& node) { return node.get() == original.get() ? replacement : node; });
}

Value substitute(const Value& value, const Bindings& bindings) {
  return rewrite(value, [&](const Value& original) {
    if (original->indices.empty()) return original;
    Node node = *original.get();
    node.indices = substitute(node.indices, bindings);
    return rebuild(std::move(node));
  });
}

Value bodyAt(const Stage& stage, const Indices& position) {
  Bindings bindings;
  bindIndices(bindings, stage.axes, position);
  return substitute(stage.body, bindings);
}

}  // namespace kiln
