// Attention is found here and not in the graph, since by now its views, scales and masks are all one value,
// however the model spelled them.
#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/merging.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

using enum Opcode;

bool isNumber(const Value& value, double wanted) {
  if (value->opcode == Constant) return isReal(value.type()) && value->literal.real() == wanted;
  return value->stage && value->stage->data && value->stage->data->size() == 1 &&
         value->stage->data->realAt(0) == wanted;
}

/// Weights that are never stored need not be rounded to 16 bits.
Value unrounded(Value value) {
  while (value->opcode == Cast && isReal(value->operands[0].type()) && byteSize(value.type()) >= 2)
    value = value->operands[0];
  return value;
}

/// The operands of `exp(score - most)`.
const Node* shiftIn(const Value& value) {
  return value->opcode == Exp && value->operands[0]->opcode == Sub ? value->operands[0].get() : nullptr;
}

bool isReductionBy(const Value& value, Opcode combiner) {
  return value->opcode == Reduce && value->combiner == combiner && value->indices.size() == 1;
}

/// A kernel that is a softmax along `key`, one of its axes.
struct Softmax {
  Value score;
  Expr key;
  bool zeroesNan;
};

std::optional<Softmax> findSoftmax(const Stage& kernel) {
  Value weight = unrounded(kernel.body);
  const bool zeroesNan = weight->opcode == Select && weight->operands[0]->opcode == IsNan &&
                         weight->operands[0]->operands[0].get() == weight->operands[2].get() &&
                         isNumber(weight->operands[1], 0);
  if (zeroesNan) weight = unrounded(weight->operands[2]);
  if (weight->opcode != Mul || weight->operands[1]->opcode != Div) return std::nullopt;
  const Node* shift = shiftIn(weight->operands[0]);
  const Value& total = weight->operands[1]->operands[1];
  if (!shift || !isNumber(weight->operands[1]->operands[0], 1) || !isReductionBy(total, Add))
    return std::nullopt;
  const Value& score = shift->operands[0];
  const Value& most = shift->operands[1];
  const Node* summed = shiftIn(total->operands[0]);
  if (!summed || summed->operands[1].get() != most.get() || !isReductionBy(most, Max) || !score->stage)
    return std::nullopt;

  for (const Expr& key : kernel.axes) {
    const auto walksRow = [&](const Value& reduction, const Value& term) {
      Bindings bindings;
      bindIndex(bindings, key, reduction->indices[0]);
      return extentsOf(reduction->indices) == extentsOf({key}) && term->stage == score->stage &&
             term->indices == substitute(score->indices, bindings);
    };
    if (walksRow(most, most->operands[0]) && walksRow(total, summed->operands[0]))
      return Softmax{score, key, zeroesNan};
  }
  return std::nullopt;
}

class AttentionFuser {
 public:
  AttentionFuser(Program& program, const BindingLimits& limits, Readers& readers)
      : program_(program), limits_(limits), readers_(readers) {}

  void visit(const Stage& weights) {
    Stage* kernel = readers_.only(weights);
    const auto softmax = kernel ? findSoftmax(weights) : std::nullopt;
    const auto mixing = softmax ? findContraction(*kernel) : std::nullopt;
    if (!mixing || mixing->left->stage != &weights || mixing->reduction->indices.size() != 1 ||
        !onlyPosition(kernel->body, weights) || !isVisitedOnce(weights, *kernel, *mixing)) {
      return;
    }
    if (softmax->score.type() != mixing->right.type()) return;
    const Expr& key = mixing->reduction->indices[0];
    Bindings bindings;
    bindIndices(bindings, weights.axes, mixing->left->indices);
    const auto isKey = [&](const Expr& index) { return index.mentions(key); };
    if (substitute(softmax->key, bindings) != key || extentsOf({key}) != extentsOf({softmax->key}) ||
        std::ranges::count_if(mixing->left->indices, isKey) != 1) {
      return;
    }

    std::vector<const Stage*> parts{&weights};
    const Value score =
        withScalesOnQuery(computedInPlace(substitute(softmax->score, bindings), parts), key, parts);
    Stage merged = *kernel;
    merged.body = replaceNode(kernel->body, mixing->reduction, mixed(score, key, mixing->right, *softmax));
    const bool stillLoadsPart = std::ranges::find_first_of(parts, sourcesOf(merged.body)) != parts.end();
    if (!findAttention(merged) || stillLoadsPart || !fitsInKernel(merged, merged.body, limits_)) return;
    kernel->body = merged.body;
    kernel->isHalfProduct = false;
    for (const Stage* part : parts) readers_.merge(*part, *kernel);
  }

 private:
  /// Weights that several heads share are better stored than computed again for each.
  static bool isVisitedOnce(const Stage& weights, const Stage& kernel, const Contraction& mixing) {
    Shape visits = extentsOf(mixing.reduction->indices);
    for (const auto* axes : {&mixing.rowAxes, &mixing.sharedAxes}) {
      for (const size_t axis : *axes) visits.push_back(kernel.shape[axis]);
    }
    return estimate(product(visits)) <= estimate(product(weights.shape));
  }

  /// Follows the scores back to their matmul, and adds the kernels on the way to `parts`.
  Value computedInPlace(Value score, std::vector<const Stage*>& parts) const {
    while (!findReduction(score)) {
      const std::vector<const Stage*> sources = sourcesOf(score);
      const auto next = std::ranges::find_if(sources, [&](const Stage* source) {
        const auto position = onlyPosition(score, *source);
        // Under a guard the position may be outside, and the matmul is computed whatever the guard says.
        return position && std::ranges::count(parts, readers_.only(*source)) > 0 &&
               estimate(product(source->shape)) == estimate(product(parts[0]->shape)) &&
               (nodesOf(score, Guard).empty() ||
                std::ranges::all_of(inside(*position, source->shape), provablyNonNegative)) &&
               (findContraction(*source) || !findReduction(source->body));
      });
      if (next == sources.end()) break;
      parts.push_back(*next);
      score = inlined(**next, score);
    }
    return score;
  }

  /// Exporters scale the queries and the keys in kernels of their own. Both scales move to the query,
  /// because it is loaded only once.
  Value withScalesOnQuery(const Value& score, const Expr& key, std::vector<const Stage*>& parts) const {
    const Value product = findReduction(score);
    if (!product || !product->isContraction) return score;
    std::vector<Value> operands = product->operands[0]->operands;
    if (mentions(operands[0], key)) std::swap(operands[0], operands[1]);
    std::vector<const Stage*> scales;
    for (Value& operand : operands) {
      const Stage* source = operand->stage;
      if (!source || readers_.only(*source) != parts.back() || !onlyPosition(score, *source)) continue;
      const Value& body = source->body;
      if ((body->opcode != Mul && body->opcode != Div) || !body->operands[0]->stage ||
          body->operands[1]->opcode != Constant)
        continue;
      operand = bodyAt(*source, operand->indices)->operands[0];
      operands[0] = apply(body->opcode, operands[0], body->operands[1]);
      scales.push_back(source);
    }
    parts.insert(parts.end(), scales.begin(), scales.end());
    return replaceNode(score, product, contract(product->indices, operands[0], operands[1]));
  }

  /// Builds the form that `findAttention` matches. It divides last, so each weight is needed only once.
  Value mixed(const Value& score, const Expr& key, const Value& value, const Softmax& softmax) {
    const Expr keys = extentsOf({key})[0];
    const auto overKeys = [&](Opcode combiner, const std::function<Value(const Value&)>& term) {
      const Expr other = program_.index(keys);
      Bindings bindings;
      bindIndex(bindings, key, other);
      return reduce(combiner, {other}, term(substitute(score, bindings)));
    };
    const Value most = overKeys(Max, std::identity());
    const Value total = overKeys(Add, [&](const Value& other) { return exp(other - most); });
    Value result = contract({key}, exp(score - most), value) / total;
    // One NaN in a row makes all its weights NaN.
    if (softmax.zeroesNan) result = where(apply(IsNan, total), 0, result);
    return keys.isConstant() ? result : where(equal(total, 0), 0, result);
  }

  Program& program_;
  const BindingLimits& limits_;
  Readers& readers_;
};

}  // namespace

void fuseAttention(LoweredModel& model, const BindingLimits& limits) {
  Readers readers(model.stored);
  AttentionFuser fuser(model.program, limits, readers);
  for (const Stage* kernel : model.stored) fuser.visit(*kernel);
  readers.removeMerged(model.stored);
}

}  // namespace kiln
