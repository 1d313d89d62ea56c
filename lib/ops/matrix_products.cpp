// MatMul, Gemm, GroupedMatMul and Einsum.
#include <algorithm>

#include "lib/ops/common.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

Value scaled(const Value& value, float factor) {
  if (isReal(value.type()) || factor == 1) return value * factor;
  return cast(cast(value, ElementType::Float32) * factor, value.type());
}

void gemm(OpBuilder& op) {
  const Stage& left = op.input(0, 2, 2);
  const Stage& right = op.input(1, 2, 2);
  const Attributes& attributes = op.attributes();
  const Axes leftOrder = attributes.flag("transA") ? Axes{1, 0} : Axes{0, 1};
  const Axes rightOrder = attributes.flag("transB") ? Axes{1, 0} : Axes{0, 1};
  const Expr depth = op.requireEqual(left.shape[leftOrder[1]], right.shape[rightOrder[0]],
                                     concat("the inner dimensions of ", left.shape, " and ", right.shape));
  const Shape shape{left.shape[leftOrder[0]], right.shape[rightOrder[1]]};
  op.output(left.type, shape, [&](const Indices& at) {
    const Expr inner = op.program().index(depth);
    Value result = scaled(
        contract({inner}, left(pick({at[0], inner}, leftOrder)), right(pick({inner, at[1]}, rightOrder))),
        attributes.real("alpha", 1));
    if (!op.hasInput(2) || attributes.real("beta", 1) == 0) return result;
    requireBroadcastable(op, op.input(2).shape, shape);
    return result + scaled(loadBroadcast(op.input(2), at, shape), attributes.real("beta", 1));
  });
}

/// Each row reads its group's matrix in place. Gathering the matrices first would copy one for every token.
void groupedMatMul(OpBuilder& op) {
  const Stage& rows = op.input(0, 2, 2);
  const Stage& weights = op.input(1, 3, 3);
  const Stage& groups = requireShape(op, 2, {rows.shape[0], op.input(2, 2, 2).shape[1]});
  const Axes order = op.attributes().flag("transB") ? Axes{0, 2, 1} : Axes{0, 1, 2};
  const Shape stack = pick(weights.shape, order);
  const Expr depth = op.requireEqual(rows.shape[1], stack[1],
                                     concat("the inner dimensions of ", rows.shape, " and ", weights.shape));
  op.output(rows.type, joined(groups.shape, {stack[2]}), [&](const Indices& at) {
    const auto ofGroup = [&](const std::function<Value(const Expr&)>& load) {
      return atPosition(op, groups({at[0], at[1]}), stack[0], load);
    };
    const Expr inner = op.program().index(depth);
    const Value weight =
        ofGroup([&](const Expr& group) { return weights(pick({group, inner, at[2]}, order)); });
    Value sum = reduce(Opcode::Add, {inner}, rows({at[0], inner}) * weight);
    if (!op.hasInput(3)) return sum;
    const Stage& bias = requireShape(op, 3, {stack[0], stack[2]});
    return sum + ofGroup([&](const Expr& group) { return bias({group, at[2]}); });
  });
}

Tensors decomposeGroupedMatMul(GraphBuilder& b, const Op& op) {
  Tensor* weights = op.input(1);
  if (op.attributes().flag("transB")) weights = b.add("Transpose", {weights}, {{"perm", lastAxesSwapped(3)}});
  Tensor* products = b.add(
      "MatMul", {b.add("Unsqueeze", {op.input(0), Integers{1, 2}}), b.add("Gather", {weights, op.input(2)})});
  Tensor* result = b.add("Squeeze", {products, Integers{2}});
  return {op.input(3) ? b.add("Add", {result, b.add("Gather", {op.input(3), op.input(2)})}) : result};
}

/// Subscripts with an ellipsis spelled out as the labels 0, 1, ..., which count axes from its right end.
using Labels = std::vector<int>;

Labels parseLabels(const std::string& term, size_t ellipsisRank) {
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (term.substr(i, 3) == "...") {
      for (size_t axis = ellipsisRank; axis-- > 0;) labels.push_back(static_cast<int>(axis));
      i += 2;
    } else if (std::isalpha(static_cast<unsigned char>(term[i])) != 0) {
      labels.push_back(term[i]);
    } else {
      throw InputError("its equation has the invalid term ", quote(term));
    }
  }
  return labels;
}

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

Equation parseEquation(OpBuilder& op) {
  std::string text = op.attributes().get<std::string>("equation");
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const Strings terms = split(text.substr(0, arrow), ',');
  expectCount(op.inputCount(), terms.size(), "inputs");
  Equation equation;
  size_t ellipsisRank = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const size_t named = parseLabels(terms[i], 0).size();
    const size_t rank = op.input(i, named, terms[i].size() == named ? named : SIZE_MAX).rank();
    equation.inputs.push_back(parseLabels(terms[i], rank - named));
    expectCount(equation.inputs[i].size(), rank, "subscripts");
    ellipsisRank = std::max(ellipsisRank, rank - named);
  }
  std::string output = "...";
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(text, letter) == 1) output += letter;
  }
  equation.output = parseLabels(arrow == std::string::npos ? output : text.substr(arrow + 2), ellipsisRank);
  return equation;
}

struct Labelled {
  const Stage* stage;
  Labels labels;
};

/// Multiplies one or two operands and sums over every label that is not in `kept`.
Labelled sumOfProducts(OpBuilder& op, const std::vector<Labelled>& operands, const Labels& kept) {
  std::map<int, Expr> extents;
  for (const auto& [stage, labels] : operands) {
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      Expr& extent = extents.try_emplace(labels[axis], 1).first->second;
      extent = broadcastShapes(op, {extent}, {stage->shape[axis]})[0];
    }
  }
  Shape shape;
  for (const int label : kept) {
    if (!extents.contains(label) || std::ranges::count(kept, label) > 1) {
      throw InputError("its equation's output has a subscript that is repeated or in no input");
    }
    shape.push_back(extents[label]);
  }
  const Stage& result = op.compute(operands[0].stage->type, shape, [&](const Indices& at) {
    std::map<int, Expr> index;
    for (size_t axis = 0; axis < kept.size(); ++axis) index[kept[axis]] = at[axis];
    Indices summed;
    for (const auto& [label, extent] : extents) {
      if (!index.contains(label)) summed.push_back(index[label] = op.program().index(extent));
    }
    Values factors;
    for (const auto& [stage, labels] : operands) {
      Indices position;
      Shape full;
      for (const int label : labels) {
        position.push_back(index[label]);
        full.push_back(extents[label]);
      }
      factors.push_back(loadBroadcast(*stage, position, full));
    }
    return factors.size() == 2 ? contract(summed, factors[0], factors[1])
                               : reduce(Opcode::Add, summed, factors[0]);
  });
  return {&result, kept};
}

/// Multiplies from left to right, and keeps at each step only the labels that are needed later.
void einsum(OpBuilder& op) {
  const Equation equation = parseEquation(op);
  const size_t count = equation.inputs.size();
  Labelled total{&op.input(0), equation.inputs[0]};
  if (count == 1) total = sumOfProducts(op, {total}, equation.output);
  for (size_t i = 1; i < count; ++i) {
    Labels needed = equation.output;
    for (size_t later = i + 1; later < count; ++later) {
      needed.insert(needed.end(), equation.inputs[later].begin(), equation.inputs[later].end());
    }
    Labels kept;
    for (const int label : needed) {
      const bool present =
          std::ranges::count(total.labels, label) + std::ranges::count(equation.inputs[i], label) > 0;
      if (present && std::ranges::count(kept, label) == 0) kept.push_back(label);
    }
    total = sumOfProducts(op, {total, {&op.input(i), equation.inputs[i]}},
                          i + 1 == count ? equation.output : kept);
  }
  op.setOutput(0, *total.stage);
}

Tensor* swapLastAxes(Backward& b, Tensor* matrix) {
  return b.add("Transpose", {matrix}, {{"perm", lastAxesSwapped(matrix->rank())}});
}

Tensor* matMulGradient(Backward& b) {
  Tensor* left = b.op.input(0);
  Tensor* right = b.op.input(1);
  Tensor* dy = b.dy;
  if (right->rank() == 1) {
    right = b.add("Unsqueeze", {right, Integers{-1}});
    dy = b.add("Unsqueeze", {dy, Integers{-1}});
  }
  if (left->rank() == 1) {
    left = b.add("Unsqueeze", {left, Integers{0}});
    dy = b.add("Unsqueeze", {dy, Integers{-2}});
  }
  if (b.index == 0)
    return b.reshapedLike(b.sumTo(b.add("MatMul", {dy, swapLastAxes(b, right)}), left->shape()), b.x);
  if (right->rank() == 2) {
    // The batch is flattened into the rows, so that no result is stored for each item.
    left = b.add("Flatten", {left}, {{"axis", -1}});
    dy = b.add("Flatten", {dy}, {{"axis", -1}});
  }
  return b.reshapedLike(b.sumTo(b.add("MatMul", {swapLastAxes(b, left), dy}), right->shape()), b.x);
}

Tensors decomposeGemm(GraphBuilder& b, const Op& op) {
  const Attributes& attributes = op.attributes();
  const auto operand = [&](size_t index, const char* flag) {
    return attributes.flag(flag) ? b.add("Transpose", {op.input(index)}) : op.input(index);
  };
  const auto times = [&](Tensor* value, const char* factor) {
    return b.add("Mul", {value, double{attributes.real(factor, 1)}});
  };
  Tensor* result = times(b.add("MatMul", {operand(0, "transA"), operand(1, "transB")}), "alpha");
  const bool hasBias = op.input(2) && attributes.real("beta", 1) != 0;
  return {hasBias ? b.add("Add", {result, times(op.input(2), "beta")}) : result};
}

WeightUses matMulWeights(const Op& op) {
  WeightUses uses;
  for (size_t index = 0; index < (op.type() == "Einsum" ? op.inputs().size() : 2); ++index) {
    const size_t last = op.input(index)->rank() - 1;
    const bool sumsRows = (index > 0) != op.attributes().flag(index == 0 ? "transA" : "transB");
    uses.push_back(sumsRows ? WeightUse{index, last, last - 1} : WeightUse{index, last - 1, last});
  }
  return uses;
}

}  // namespace

const Stage& multiplyMatrices(OpBuilder& op, const Stage& left, const Stage& right) {
  // A vector has no row or column axis, and neither has the result.
  const size_t leftBatchRank = std::max<size_t>(left.rank(), 2) - 2;
  const size_t rightBatchRank = std::max<size_t>(right.rank(), 2) - 2;
  const Shape leftBatch = sublist(left.shape, 0, leftBatchRank);
  const Shape rightBatch = sublist(right.shape, 0, rightBatchRank);
  const Shape batch = broadcastShapes(op, leftBatch, rightBatch);
  const Shape rows = sublist(left.shape, leftBatchRank, left.rank() - 1);
  const Shape columns = sublist(right.shape, rightBatchRank + 1);
  const Expr depth = op.requireEqual(left.shape.back(), right.shape[rightBatchRank],
                                     concat("the inner dimensions of ", left.shape, " and ", right.shape));

  return op.compute(left.type, joined(joined(batch, rows), columns), [&](const Indices& at) {
    const Indices item = sublist(at, 0, batch.size());
    const Indices row = sublist(at, batch.size(), batch.size() + rows.size());
    const Indices column = sublist(at, batch.size() + rows.size());
    const Expr inner = op.program().index(depth);
    return contract({inner}, left(joined(joined(broadcastPosition(leftBatch, item, batch), row), {inner})),
                    right(joined(joined(broadcastPosition(rightBatch, item, batch), {inner}), column)));
  });
}

void registerMatrixProducts() {
  registerOp("Einsum", einsum);
  registerOp("Gemm", gemm);
  registerOp("GroupedMatMul", groupedMatMul);
  registerOp("MatMul",
             [](OpBuilder& op) { op.setOutput(0, multiplyMatrices(op, op.input(0, 1), op.input(1, 1))); });

  registerProperties({"Einsum", "Gemm", "MatMul"}, {Float16Layer, Expensive});
  registerWeights({"Einsum", "Gemm", "MatMul"}, matMulWeights);
  registerDecomposition("Gemm", {decomposeGemm});
  registerDecomposition("GroupedMatMul", {decomposeGroupedMatMul, 29});
  registerGradient("MatMul", matMulGradient);
}

}  // namespace kiln::ops
