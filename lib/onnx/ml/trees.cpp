// The tree ensembles of ai.onnx.ml. Every sample walks every tree at once, one level per iteration of a Loop.
#include <algorithm>
#include <cmath>
#include <set>

#include "kiln/ir/loop_builder.h"
#include "lib/onnx/ml/forest.h"
#include "lib/onnx/ml/scores.h"

namespace kiln {
namespace {

using enum ElementType;

/// In the order of TreeEnsemble's numbers for them.
const Strings aggregations{"AVERAGE", "SUM", "MIN", "MAX"};

/// The position of the leaf that each sample reaches in each tree, as [samples, trees].
Tensor* findLeaves(NodeExpansion& b, Tensor* samples, const Forest& forest) {
  Integers features;
  std::vector<double> thresholds;
  Integers next;
  for (const TreeNode& node : forest.nodes) {
    features.push_back(node.feature);
    thresholds.push_back(node.threshold);
    next.insert(next.end(), node.next.begin(), node.next.end());
  }
  if (forest.roots.empty() || features.empty()) throw InputError("it has no trees");
  // A gather clamps its indices, so this Split is what makes too few features an error.
  const int64_t width = std::ranges::max(features) + 1;
  Tensor* others = b.add("Sub", {b.sizeOf(samples, 1), Integers{width}});
  samples =
      b.addOp("Split", {samples, b.add("Concat", {Integers{width}, others}, {{"axis", 0}})}, {{"axis", 1}}, 2)
          ->output(0);
  const auto table = [](const Integers& values) {
    return Array::ofIntegers(Int32, {std::ssize(values)}, values);
  };
  Tensor* rows = b.add("Concat", {b.withAxes(b.sizeOf(samples, 0), {0}), Integers{1}}, {{"axis", 0}});
  Tensor* start = b.add("Expand", {table(forest.roots), rows});

  LoopBuilder loop(b.graph(), b.name(), b.graph().addWeight(wholeNumber(forest.depth())), nullptr);
  Tensor* at = loop.carry(start);
  Tensor* value = loop.add("GatherElements",
                           {loop.capture(samples), loop.add("Gather", {table(features), at})}, {{"axis", 1}});
  Tensor* threshold =
      loop.add("Gather", {Array::ofReals(samples->type(), {std::ssize(thresholds)}, thresholds), at});
  Tensor* outcome = loop.scalar(at, 3);
  for (const auto& [comparison, place] : {std::pair{"Less", 0.0}, {"Equal", 1.0}, {"Greater", 2.0}})
    outcome = loop.add("Where", {loop.add(comparison, {value, threshold}), place, outcome});
  Tensor* step = loop.add("Add", {loop.add("Mul", {at, 4.0}), outcome});
  return loop.finish(nullptr, {loop.add("Gather", {table(next), step})})->output();
}

/// Combines the votes of the leaves that each sample reaches. A target that gets no vote has 0.
Tensor* treeScores(NodeExpansion& b, const Forest& forest, int64_t targetCount,
                   const std::string& aggregation) {
  constexpr int64_t mostVotes = 1 << 28;
  if (targetCount < 1 || targetCount > mostVotes / std::max<int64_t>(std::ssize(forest.nodes), 1))
    throw InputError("it has ", targetCount, " targets for ", forest.nodes.size(), " nodes");
  const double none = aggregation == "MIN" ? HUGE_VAL : aggregation == "MAX" ? -HUGE_VAL : 0;
  std::vector<double> votes(forest.nodes.size() * targetCount, none);
  for (size_t i = 0; i < forest.nodes.size(); ++i) {
    for (const auto& [target, weight] : forest.nodes[i].votes) {
      if (target < 0 || target >= targetCount)
        throw InputError("a leaf votes for the target ", target, ", but there are ", targetCount, " targets");
      double& vote = votes[i * targetCount + target];
      vote = none == 0 ? vote + weight : none > 0 ? std::min(vote, weight) : std::max(vote, weight);
    }
  }
  Tensor* samples = featureRows(b, b.input(0)->type() == Float64 ? Float64 : Float32);
  Tensor* reached =
      b.add("Gather", {Array::ofReals(samples->type(), {std::ssize(forest.nodes), targetCount}, votes),
                       findLeaves(b, samples, forest)});
  const char* reduction = none > 0               ? "ReduceMin"
                          : none < 0             ? "ReduceMax"
                          : aggregation == "SUM" ? "ReduceSum"
                                                 : "ReduceMean";
  Tensor* scores = b.add(reduction, {reached, Integers{1}}, {{"keepdims", 0}});
  return none == 0 ? scores : b.add("Where", {b.add("Equal", {scores, none}), 0.0, scores});
}

/// If there are fewer base values than targets, the last targets get 0.
Tensor* withBaseValues(NodeExpansion& b, Tensor* scores) {
  std::vector<double> values = floatsOrTensor(b, "base_values");
  if (values.empty()) return scores;
  values.resize(scores->shape()[1].constant());
  return b.add("Add", {scores, Array::ofReals(scores->type(), {std::ssize(values)}, values)});
}

Tensors treeRegressor(NodeExpansion& b) {
  Tensor* scores = treeScores(b, readForestByIds(b, "target_"), b.attributes.get<int64_t>("n_targets"),
                              b.attributes.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  const std::string transform = b.attributes.choice("post_transform", postTransforms);
  return {b.cast(postTransformed(b, withBaseValues(b, scores), transform), Float32)};
}

/// Classes often get the same number of votes, and then the first must win. Their sums may still differ by
/// this fraction, since a device may add the votes of each class in a different order.
constexpr double tieMargin = 4e-6;

/// 1 for the classes that have the highest score, and otherwise 0.
Tensor* winners(NodeExpansion& b, Tensor* scores) {
  Tensor* highest = b.add("ReduceMax", {scores, Integers{1}});
  Tensor* least = b.add("Sub", {highest, b.add("Mul", {b.add("Abs", {highest}), tieMargin})});
  return b.cast(b.add("GreaterOrEqual", {scores, least}), Int32);
}

Tensors treeClassifier(NodeExpansion& b) {
  const Integers labels = classLabels(b, "classlabels_int64s");
  const std::string transform = b.attributes.choice("post_transform", postTransforms);
  const Integers ids = b.attributes.integers("class_ids");
  // Converters write a model of two classes as one score, for the second, under either class's number.
  const bool hasOneScore = labels.size() == 2 && std::set(ids.begin(), ids.end()).size() == 1;
  const bool isLoneColumn = hasOneScore && ids[0] == 0 && floatsOrTensor(b, "base_values").size() < 2;
  Tensor* scores = withBaseValues(
      b, treeScores(b, readForestByIds(b, "class_"), isLoneColumn ? 1 : std::ssize(labels), "SUM"));
  if (!hasOneScore)
    return {bestLabel(b, winners(b, scores), labels), b.cast(postTransformed(b, scores, transform), Float32)};

  const bool isProbability =
      std::ranges::all_of(floatsOrTensor(b, "class_weights"), [](double x) { return x >= 0; });
  Tensor* both =
      isLoneColumn ? bothClasses(b, scores, transform, isProbability) : postTransformed(b, scores, transform);
  return {
      binaryLabel(b, b.cut(scores, 1, ids[0], ids[0] + 1), isProbability ? 0.5 * (1 + tieMargin) : 0, labels),
      b.cast(both, Float32)};
}

Tensors treeEnsemble(NodeExpansion& b) {
  const auto chosen = [&](const char* name, const Strings& choices, int64_t fallback) {
    const int64_t number = b.attributes.integer(name, fallback);
    if (number < 0 || number >= std::ssize(choices)) throw InputError("its ", name, " is ", number);
    return choices[number];
  };
  Tensor* scores = treeScores(b, readForestByPositions(b), b.attributes.get<int64_t>("n_targets"),
                              chosen("aggregate_function", aggregations, 1));
  return {
      b.cast(postTransformed(b, scores, chosen("post_transform", postTransforms, 0)), b.input(0)->type())};
}

}  // namespace

OperatorTable treeOperators() {
  // Hit rates are only hints for speed.
  const Strings branches{
      "nodes_falsenodeids", "nodes_featureids",  "nodes_hitrates", "nodes_missing_value_tracks_true",
      "nodes_modes",        "nodes_truenodeids", "post_transform"};
  const auto byIds = [&](const std::string& prefix, Strings others) {
    others.insert(others.end(), {"base_values", "base_values_as_tensor", "nodes_hitrates_as_tensor",
                                 "nodes_nodeids", "nodes_treeids", "nodes_values", "nodes_values_as_tensor"});
    for (const char* name : {"ids", "nodeids", "treeids", "weights", "weights_as_tensor"})
      others.push_back(prefix + name);
    return extended(branches, others);
  };
  return {
      {"TreeEnsemble",
       {treeEnsemble, 1,
        extended(branches,
                 {"aggregate_function", "leaf_targetids", "leaf_weights", "membership_values", "n_targets",
                  "nodes_falseleafs", "nodes_splits", "nodes_trueleafs", "tree_roots"})}},
      {"TreeEnsembleClassifier",
       {treeClassifier, 1, byIds("class_", {"classlabels_int64s", "classlabels_strings"})}},
      {"TreeEnsembleRegressor", {treeRegressor, 1, byIds("target_", {"aggregate_function", "n_targets"})}},
  };
}

}  // namespace kiln
