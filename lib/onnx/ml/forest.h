// Decision trees, read from either of the two ways in which ai.onnx.ml spells them.
#pragma once

#include "lib/onnx/expansions/expansion.h"

namespace kiln {

struct TreeNode {
  int64_t feature = 0;
  double threshold = 0;
  /// The next node when the feature is below the threshold, equal to it, above it, or NaN. A leaf names
  /// itself.
  std::array<int64_t, 4> next{};
  /// What a leaf gives to each of its targets.
  std::vector<std::pair<int64_t, double>> votes{};
};

struct Forest {
  std::vector<TreeNode> nodes;
  Integers roots;

  /// The most steps from a root to a leaf. Throws InputError if the nodes form a cycle.
  int64_t depth() const;
};

/// From TreeEnsembleClassifier or TreeEnsembleRegressor, whose votes are in the attributes that start with
/// `prefix`.
Forest readForestByIds(const NodeExpansion& b, const std::string& prefix);
/// From TreeEnsemble.
Forest readForestByPositions(const NodeExpansion& b);

/// The attribute `name`, or else `name`_as_tensor. It is empty if there is neither.
std::vector<double> floatsOrTensor(const NodeExpansion& b, const std::string& name);

}  // namespace kiln
