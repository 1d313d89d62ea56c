// The support vector machines of ai.onnx.ml, whose attributes are laid out as libsvm's models are.
#include <algorithm>
#include <numeric>

#include "kiln/ir/loop_builder.h"
#include "lib/onnx/ml/scores.h"

namespace kiln {
namespace {

using enum ElementType;

Tensor* matrixOf(NodeExpansion& b, const std::string& name, int64_t rows) {
  const Array values = b.list(name);
  if (rows < 1 || values.size() % rows != 0)
    throw InputError("its ", values.size(), " ", name, " are not ", rows, " rows of equal length");
  return b.graph().addWeight(Array(values.type(), {rows, values.size() / rows}, values.bytes()));
}

Tensor* timesTransposed(NodeExpansion& b, Tensor* left, Tensor* right) {
  return b.add("Gemm", {left, right}, {{"transB", 1}});
}

/// The kernel of each sample with each of the `count` support vectors.
Tensor* kernels(NodeExpansion& b, int64_t count) {
  const std::string type = b.attributes.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  Reals parameters = b.reals("kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0];
  Tensor* x = featureRows(b, Float32);
  Tensor* vectors = matrixOf(b, "support_vectors", count);
  if (type == "RBF") {
    // A matmul would find the distances by cancellation, which loses those of features far from 0.
    Tensor* differences = b.add("Sub", {b.withAxes(x, {1}), vectors});
    Tensor* distances = b.add("ReduceSumSquare", {differences, Integers{2}}, {{"keepdims", 0}});
    return b.add("Exp", {b.add("Mul", {distances, -gamma})});
  }
  Tensor* products = timesTransposed(b, x, vectors);
  if (type == "LINEAR") return products;
  Tensor* shifted = b.add("Add", {b.add("Mul", {products, gamma}), double{parameters[1]}});
  return type == "POLY" ? b.add("Pow", {shifted, double{parameters[2]}}) : b.add("Tanh", {shifted});
}

Tensors regressor(NodeExpansion& b) {
  const int64_t count = b.attributes.integer("n_supports", 0);
  Tensor* features = count > 0 ? kernels(b, count) : featureRows(b, Float32);
  Tensor* scores =
      b.plus(timesTransposed(b, features, matrixOf(b, "coefficients", 1)), matrixOf(b, "rho", 1));
  if (!b.attributes.flag("one_class")) return {scores};
  return {b.add("Where", {b.add("Greater", {scores, 0.0}), b.scalar(scores, 1), b.scalar(scores, -1)})};
}

/// There is one binary classifier for each pair of classes, in the order (0, 1), (0, 2), ... (1, 2), ...
struct ClassPairs {
  explicit ClassPairs(int64_t classCount) : classes(classCount), places(classCount * classCount) {
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        places[i * classes + j] = places[j * classes + i] = std::ssize(firstTerms);
        firstTerms.push_back(i * (classes - 1) + j - 1);
        secondTerms.push_back(j * (classes - 1) + i);
      }
    }
  }

  int64_t classes;
  /// The number of the pair that any two classes form, as [classes, classes].
  Integers places;
  /// Each class has a term for every other class. These two terms add up to each pair's score.
  Integers firstTerms;
  Integers secondTerms;
};

/// A score is positive where the first class of its pair wins.
Tensor* pairScores(NodeExpansion& b, const ClassPairs& pairs, const Integers& counts) {
  Tensor* all = kernels(b, std::accumulate(counts.begin(), counts.end(), int64_t{0}));
  Tensor* coefficients = matrixOf(b, "coefficients", pairs.classes - 1);
  if (coefficients->shape()[1] != all->shape()[1])
    throw InputError("it has coefficients for ", coefficients->shape()[1], " of ", all->shape()[1],
                     " vectors");
  std::vector<Source> byClass;
  int64_t start = 0;
  for (const int64_t count : counts) {
    byClass.emplace_back(timesTransposed(b, b.cut(all, 1, start, start + count),
                                         b.cut(coefficients, 1, start, start + count)));
    start += count;
  }
  Tensor* terms = b.add("Concat", byClass, {{"axis", 1}});
  const auto chosen = [&](const Integers& places) { return b.add("Gather", {terms, places}, {{"axis", 1}}); };
  return b.plus(b.plus(chosen(pairs.firstTerms), chosen(pairs.secondTerms)), matrixOf(b, "rho", 1));
}

/// Turns the probability that each pair's first class wins into that of each class against each other, as
/// [samples, classes, classes]. The diagonal is 0.
Tensor* crossTable(NodeExpansion& b, const ClassPairs& pairs, Tensor* probabilities) {
  const Array places = Array::ofIntegers(Int64, {pairs.classes, pairs.classes}, pairs.places);
  Tensor* table = b.add("Gather", {probabilities, places}, {{"axis", 1}});
  return b.plus(b.add("Trilu", {table, wholeNumber(1)}),
                b.add("Trilu", {b.add("Sub", {1.0, table}), wholeNumber(-1)}, {{"upper", 0}}));
}

/// The second method of Wu, Lin and Weng (2004), which minimises p'Qp by one class at a time. libsvm stops
/// well short of the minimum, so each sample must stop after the same sweep as it does there.
Tensor* coupledProbabilities(NodeExpansion& b, Tensor* table, int64_t classes) {
  constexpr int64_t mostSweeps = 100;
  const auto classCount = static_cast<double>(classes);
  Tensor* numbers = b.upTo(b.graph().addWeight(wholeNumber(classes)));
  Tensor* diagonal = b.add("ReduceSumSquare", {table, Integers{1}}, {{"keepdims", 0}});
  Tensor* q = b.add("Where", {b.add("Equal", {b.withAxes(numbers, {1}), numbers}), b.withAxes(diagonal, {1}),
                              b.add("Neg", {b.add("Mul", {table, b.permuted(table, {0, 2, 1})})})});
  Tensor* uniform = b.add("Expand", {b.scalar(table, 1 / classCount), b.add("Shape", {diagonal})});
  Tensor* firstError = b.add("ReduceMax", {uniform, Integers{1}});

  LoopBuilder loop(b.graph(), b.name(), b.graph().addWeight(wholeNumber(mostSweeps * classes)),
                   b.graph().addWeight(Array::ofIntegers(Bool, {}, {1})));
  Tensor* p = loop.carry(uniform);
  Tensor* error = loop.carry(firstError);
  const auto dot = [&](Tensor* left, Tensor* right, int64_t keepsAxis) {
    return loop.add("ReduceSum", {loop.add("Mul", {left, right}), Integers{-1}}, {{"keepdims", keepsAxis}});
  };
  Tensor* current = loop.add("Mod", {loop.iteration(), wholeNumber(classes)});
  Tensor* gradient = dot(loop.capture(q), loop.add("Unsqueeze", {p, Integers{1}}), 0);
  Tensor* residuals = loop.add("Sub", {dot(p, gradient, 1), gradient});
  error = loop.add("Where", {loop.add("Equal", {current, wholeNumber(0)}),
                             loop.add("ReduceMax", {loop.add("Abs", {residuals}), Integers{1}}), error});
  Tensor* isOpen = loop.add("GreaterOrEqual", {error, 0.005 / classCount});
  Tensor* moves = loop.add("And", {isOpen, loop.add("Equal", {loop.capture(numbers), current})});
  Tensor* step = loop.add("Where", {moves, loop.add("Div", {residuals, loop.capture(diagonal)}), 0.0});
  Tensor* total = loop.add("Add", {loop.add("ReduceSum", {step, Integers{1}}), 1.0});
  Tensor* openCount = loop.add("ReduceSum", {castTo(loop, isOpen, Float32)}, {{"keepdims", 0}});
  return loop
      .finish(loop.add("Greater", {openCount, 0.0}),
              {loop.add("Div", {loop.add("Add", {p, step}), total}), error})
      ->output(0);
}

Tensors classifier(NodeExpansion& b) {
  const Integers labels = classLabels(b, "classlabels_ints");
  const Integers counts = b.attributes.integers("vectors_per_class");
  if (labels.size() < 2 || counts.size() != labels.size() || std::ranges::min(counts) < 0)
    throw InputError("it must have two classes or more, and a count in vectors_per_class for each");
  const ClassPairs pairs(std::ssize(labels));
  Tensor* scores = pairScores(b, pairs, counts);
  Tensor* wins = crossTable(b, pairs, b.cast(b.add("Greater", {scores, 0.0}), Float32));
  Tensor* label = bestLabel(b, b.add("ReduceSum", {wins, Integers{2}}, {{"keepdims", 0}}), labels);
  const std::string transform = b.attributes.choice("post_transform", postTransforms);
  if (!b.reals("prob_a").empty()) {
    Tensor* logits = b.plus(b.add("Mul", {scores, matrixOf(b, "prob_a", 1)}), matrixOf(b, "prob_b", 1));
    Tensor* probabilities = b.add("Clip", {b.add("Sigmoid", {b.add("Neg", {logits})}), 1e-7, 1 - 1e-7});
    scores = coupledProbabilities(b, crossTable(b, pairs, probabilities), pairs.classes);
  } else if (pairs.classes == 2) {
    if (transform != "NONE")
      throw InputError("with two classes and no prob_a, kiln takes only the post_transform NONE");
    scores = bothClasses(b, scores, transform, false);
  }
  return {label, postTransformed(b, scores, transform)};
}

}  // namespace

OperatorTable supportVectorOperators() {
  return {
      {"SVMClassifier",
       {classifier,
        1,
        {"classlabels_ints", "classlabels_strings", "coefficients", "kernel_params", "kernel_type",
         "post_transform", "prob_a", "prob_b", "rho", "support_vectors", "vectors_per_class"}}},
      {"SVMRegressor",
       {regressor,
        1,
        {"coefficients", "kernel_params", "kernel_type", "n_supports", "one_class", "rho", "support_vectors"},
        {{"post_transform", "NONE"}}}},
  };
}

}  // namespace kiln
