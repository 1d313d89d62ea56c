#include "lib/onnx/ml/forest.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace kiln {
namespace {

struct Comparison {
  std::string_view name;
  std::array<bool, 4> holds;  ///< in the order of `TreeNode::next`
};

/// In the order of TreeEnsemble's numbers for them.
constexpr std::array<Comparison, 6> comparisons{{
    {"BRANCH_LEQ", {true, true, false, false}},
    {"BRANCH_LT", {true, false, false, false}},
    {"BRANCH_GTE", {false, true, true, false}},
    {"BRANCH_GT", {false, false, true, false}},
    {"BRANCH_EQ", {false, true, false, false}},
    {"BRANCH_NEQ", {true, false, true, true}},
}};
constexpr int64_t equalMode = 4;
constexpr int64_t memberMode = 6;

template <typename List>
List::value_type entry(const List& list, int64_t index, const std::string& name) {
  if (index < 0 || index >= std::ssize(list)) throw InputError("its ", name, " have no entry ", index);
  return list[index];
}

int64_t integerAt(const NodeExpansion& b, const std::string& name, int64_t index) {
  return entry(b.attributes.get<Integers>(name), index, name);
}

/// `index` is the node's place in the attributes.
TreeNode branch(const NodeExpansion& b, int64_t index, int64_t mode, double threshold, int64_t ifTrue,
                int64_t ifFalse) {
  TreeNode node{integerAt(b, "nodes_featureids", index), threshold};
  if (node.feature < 0) throw InputError("its nodes_featureids has the negative entry ", node.feature);
  const Comparison comparison = entry(comparisons, mode, "modes");
  for (size_t i = 0; i < node.next.size(); ++i) node.next[i] = comparison.holds[i] ? ifTrue : ifFalse;
  const char* missing = "nodes_missing_value_tracks_true";
  if (b.attributes.contains(missing) && index < std::ssize(b.attributes.get<Integers>(missing)) &&
      integerAt(b, missing, index) != 0)
    node.next.back() = ifTrue;
  return node;
}

TreeNode leafAt(int64_t position) { return {.next = {position, position, position, position}}; }

}  // namespace

int64_t Forest::depth() const {
  std::set<int64_t> level(roots.begin(), roots.end());
  for (int64_t steps = 0; steps <= std::ssize(nodes); ++steps) {
    std::set<int64_t> below;
    for (const int64_t position : level) {
      const std::array<int64_t, 4> next = entry(nodes, position, "nodes").next;
      if (next != leafAt(position).next) below.insert(next.begin(), next.end());
    }
    if (below.empty()) return steps;
    level = std::move(below);
  }
  throw InputError("its nodes form a cycle");
}

std::vector<double> floatsOrTensor(const NodeExpansion& b, const std::string& name) {
  if (b.attributes.contains(name)) return b.list(name).reals();
  if (b.attributes.contains(name + "_as_tensor")) return b.list(name + "_as_tensor").reals();
  return {};
}

Forest readForestByIds(const NodeExpansion& b, const std::string& prefix) {
  const auto& modes = b.attributes.get<Strings>("nodes_modes");
  Forest forest;
  std::map<std::pair<int64_t, int64_t>, int64_t> positions;
  std::set<int64_t> trees;
  for (int64_t i = 0; i < std::ssize(modes); ++i) {
    const int64_t tree = integerAt(b, "nodes_treeids", i);
    positions[{tree, integerAt(b, "nodes_nodeids", i)}] = i;
    if (trees.insert(tree).second) forest.roots.push_back(i);
  }
  const auto positionOf = [&](const std::string& treeIds, const std::string& nodeIds, int64_t index) {
    const std::pair id{integerAt(b, treeIds, index), integerAt(b, nodeIds, index)};
    const auto found = positions.find(id);
    if (found == positions.end()) throw InputError("its tree ", id.first, " has no node ", id.second);
    return found->second;
  };

  const std::vector<double> thresholds = floatsOrTensor(b, "nodes_values");
  for (int64_t i = 0; i < std::ssize(modes); ++i) {
    if (modes[i] == "LEAF") {
      forest.nodes.push_back(leafAt(i));
      continue;
    }
    const auto* comparison = std::ranges::find(comparisons, modes[i], &Comparison::name);
    if (comparison == comparisons.end())
      throw InputError("its nodes_modes has the unknown mode ", quote(modes[i]));
    forest.nodes.push_back(branch(b, i, comparison - comparisons.begin(),
                                  entry(thresholds, i, "nodes_values"),
                                  positionOf("nodes_treeids", "nodes_truenodeids", i),
                                  positionOf("nodes_treeids", "nodes_falsenodeids", i)));
  }
  const std::vector<double> weights = floatsOrTensor(b, prefix + "weights");
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    forest.nodes[positionOf(prefix + "treeids", prefix + "nodeids", i)].votes.emplace_back(
        integerAt(b, prefix + "ids", i), weights[i]);
  }
  return forest;
}

// The leaves come after the branches. A test for membership becomes a chain of tests for equality, whose
// later links come after the leaves.
Forest readForestByPositions(const NodeExpansion& b) {
  const Integers modes = b.list("nodes_modes").integers();
  const std::vector<double> thresholds = floatsOrTensor(b, "nodes_splits");
  const std::vector<double> weights = floatsOrTensor(b, "leaf_weights");
  const std::vector<double> members = floatsOrTensor(b, "membership_values");
  Forest forest{std::vector<TreeNode>(modes.size()), b.attributes.integers("tree_roots")};
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    forest.nodes.push_back(leafAt(std::ssize(forest.nodes)));
    forest.nodes.back().votes = {{integerAt(b, "leaf_targetids", i), weights[i]}};
  }
  const auto child = [&](const std::string& side, int64_t index) {
    const int64_t id = integerAt(b, "nodes_" + side + "nodeids", index);
    const bool isLeaf = integerAt(b, "nodes_" + side + "leafs", index) != 0;
    if (id < 0 || id >= (isLeaf ? std::ssize(weights) : std::ssize(modes)))
      throw InputError("its node ", index, " leads to the ", isLeaf ? "leaf " : "node ", id,
                       ", which does not exist");
    return isLeaf ? std::ssize(modes) + id : id;
  };
  int64_t member = 0;
  for (int64_t i = 0; i < std::ssize(modes); ++i) {
    const int64_t ifTrue = child("true", i);
    int64_t ifFalse = child("false", i);
    if (modes[i] != memberMode) {
      forest.nodes[i] = branch(b, i, modes[i], entry(thresholds, i, "nodes_splits"), ifTrue, ifFalse);
      continue;
    }
    const double first = entry(members, member++, "membership_values");
    for (; member < std::ssize(members) && !std::isnan(members[member]); ++member) {
      forest.nodes.push_back(branch(b, i, equalMode, members[member], ifTrue, ifFalse));
      ifFalse = std::ssize(forest.nodes) - 1;
    }
    ++member;  // past the NaN that ends the set
    forest.nodes[i] = branch(b, i, equalMode, first, ifTrue, ifFalse);
  }
  return forest;
}

}  // namespace kiln
