// What the linear models and the tree ensembles of ai.onnx.ml share. Scores are [samples, classes or
// targets].
#pragma once

#include "lib/onnx/expansions/expansion.h"

namespace kiln {

/// The input as [samples, features]. A list is one sample.
Tensor* featureRows(NodeExpansion& b, ElementType type, size_t index = 0);

/// In the order of TreeEnsemble's numbers for them.
inline const Strings postTransforms{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
/// Like onnxruntime, this applies only PROBIT to a single column.
Tensor* postTransformed(NodeExpansion& b, Tensor* scores, const std::string& transform);
/// The scores of both classes, from the column of the second. `isProbability` makes the first 1 - x, and not
/// -x.
Tensor* bothClasses(NodeExpansion& b, Tensor* column, const std::string& transform, bool isProbability);

/// The attribute `name`. Throws InputError if the labels are strings.
Integers classLabels(const NodeExpansion& b, const char* name);
/// The label of each sample's highest score.
Tensor* bestLabel(NodeExpansion& b, Tensor* scores, const Integers& labels);
/// The second of two labels where the column is above the threshold, and otherwise the first.
Tensor* binaryLabel(NodeExpansion& b, Tensor* column, double threshold, const Integers& labels);

}  // namespace kiln
