#include "lib/schedule/weights/packing.h"

#include <algorithm>

#include "kiln/kernel/evaluator.h"
#include "kiln/kernel/traversal.h"
#include "lib/schedule/weights/word_weights.h"

namespace kiln::codegen {
namespace {

/// Null if the value loads nothing.
const Stage* largestSource(const Value& value) {
  const std::vector<const Stage*> sources = sourcesOf(value);
  if (sources.empty()) return nullptr;
  return *std::ranges::max_element(sources, {}, [](const Stage* source) { return source->data->size(); });
}

bool isLowPrecision(const Stage* weight) {
  return weight && byteSize(weight->type) < 4 && weight->type != ElementType::Bool;
}

/// Whether every element of the value is one of `weight`, or a zero.
bool onlyMoves(const Value& value, const Stage& weight) {
  return std::ranges::all_of(nodesOf(value), [&](const Value& node) {
    return node->opcode == Opcode::Guard || (node->stage && node->stage->type == weight.type) ||
           (node->opcode == Opcode::Constant && node->literal.integer() == 0);
  });
}

/// A load that is under a condition may be out of bounds elsewhere, so it cannot be packed by itself.
bool hasConditions(const Value& value) {
  return std::ranges::any_of(nodesOf(value), [](const Value& node) {
    return node->opcode == Opcode::Guard || bindsVariables(*node.get());
  });
}

class Packer {
 public:
  Packer(const Stage& kernel, const Contraction& contraction, LoweredModel& model, int64_t width, int64_t run)
      : kernel_(kernel),
        program_(model.program),
        matrices_(model.matrices),
        width_(width),
        run_(run),
        column_(kernel.axes[*contraction.laneAxis]),
        columns_(kernel.shape[*contraction.laneAxis]),
        inner_(contraction.reduction->indices) {}

  Value pack(const Value& right) {
    const Stage* main = largestSource(right);
    if (!isLowPrecision(main)) return inPanels(right, right.type());
    if (onlyMoves(right, *main)) return inPanels(right, main->type);
    // The quantised codes are stored, and the kernel decodes them.
    return rewrite(right, [&](const Value& node) {
      if (!node->stage || !mentions(node, column_)) return node;
      return node->stage == main ? inPanels(node, main->type) : withColumnsLast(node);
    });
  }

 private:
  /// Small elements that follow each other in the reduction share a word, so a vector of columns is still
  /// one load of words.
  Value inPanels(const Value& value, ElementType type) {
    Indices outer;
    for (const Expr& axis : kernel_.axes) {
      if (axis != column_ && mentions(value, axis)) outer.push_back(axis);
    }
    const int64_t perWord = std::max(32 / bitsInWord(type), 1);
    const int64_t run = std::max(perWord, run_);
    const Shape innerShape = extentsOf(inner_);
    const Expr depth = product(innerShape);
    const Shape shape =
        joined(extentsOf(outer), {ceilDiv(columns_, width_), ceilDiv(depth, run), width_, run});
    const Stage& layout = program_.compute(type, shape, [&](const Indices& at) {
      const Indices place = sublist(at, outer.size());
      const Expr source = place[0] * width_ + place[2];
      const Expr step = place[1] * run + place[3];
      Bindings bindings;
      bindIndices(bindings, outer, at);
      bindIndex(bindings, column_, source);
      bindIndices(bindings, inner_, unflatten(step, innerShape));
      return guard({columns_ - 1 - source, depth - 1 - step}, substitute(value, bindings), number(type, 0));
    });
    const Expr step = flatten(inner_, innerShape);
    const Stage& packed = program_.constant(evaluateStage(layout));
    const Indices position =
        joined(outer, {floorDiv(column_, width_), floorDiv(step, run), mod(column_, width_), mod(step, run)});
    // A longer run of float16 is loaded as a vector, and needs no decoding.
    const bool isDecoded = perWord > 1 && (run == perWord || type != ElementType::Float16);
    const Stage& weight = isDecoded ? asWords(packed, program_) : packed;
    noteMatrix(weight, value, outer, {.bits = bitsInWord(type), .width = width_, .run = run});
    return isDecoded ? loadFromWords(weight, packed, position) : packed(position);
  }

  /// Completes the layout in which `weight` holds `value`, so that the bundle can make it from another.
  void noteMatrix(const Stage& weight, const Value& value, const Indices& outer, MatrixLayout layout) {
    Indices rows = joined(outer, inner_);
    Shape extents = extentsOf(rows);
    layout.rows = product(extents).constant();
    layout.columns = columns_.constant();
    layout.depth = product(extentsOf(inner_)).constant();
    // Split-K has made the first axis of the kernel out of the last variable of the reduction.
    const auto joinsPieces = [&](const Value& node) {
      return std::ranges::any_of(node->indices, [&](const Expr& index) {
        return index.mentions(outer[0]) && index.mentions(inner_.back());
      });
    };
    if (!outer.empty() && !inner_.empty() && std::ranges::any_of(nodesOf(value, Opcode::Load), joinsPieces)) {
      layout.pieces = extents[0].constant();
      layout.span = layout.pieces * extents.back().constant();
      rows = sublist(replaced(rows, rows.size() - 1, outer[0] * extents.back() + rows.back()), 1);
      extents = sublist(replaced(extents, extents.size() - 1, layout.span), 1);
    }
    WeightPart part{weight.data->bytes(), {{layout, layout}}};
    if (const auto source = matrices_.find(value->stage);
        source != matrices_.end() &&
        source->second.layouts->loaded == MatrixLayout::rowMajor(layout.bits, layout.rows, layout.columns) &&
        storageOffset(*value->stage, value->indices) == flatten(rows, extents) * columns_ + column_) {
      part = source->second;
      part.layouts->loaded = layout;
    }
    if (part.isValid() && layout.bytes() == std::ssize(weight.data->bytes().view()))
      matrices_.emplace(&weight, part);
  }

  /// For scales and zero points.
  Value withColumnsLast(const Value& load) {
    const Stage& source = *load->stage;
    const auto axis =
        std::ranges::find_if(load->indices, [&](const Expr& index) { return index.mentions(column_); }) -
        load->indices.begin();
    if (axis + 1 == std::ssize(load->indices)) return load;
    const auto swapped = [&](std::vector<Expr> list) {
      std::swap(list[axis], list.back());
      return list;
    };
    const Stage& layout = program_.compute(source.type, swapped(source.shape),
                                           [&](const Indices& at) { return source(swapped(at)); });
    return program_.constant(evaluateStage(layout))(swapped(load->indices));
  }

  const Stage& kernel_;
  Program& program_;
  std::map<const Stage*, WeightPart>& matrices_;
  int64_t width_;
  int64_t run_;
  Expr column_;
  Expr columns_;
  Indices inner_;
};

/// A scale that is the same all through the reduction is applied once, afterwards.
Value contractScaled(const Indices& inner, const Value& left, const Value& right) {
  const auto isInScale = [&](const Expr& variable) { return mentions(right->operands[1], variable); };
  if (right->opcode != Opcode::Mul || std::ranges::any_of(inner, isInScale))
    return contract(inner, left, right);
  return contract(inner, left, right->operands[0]) * right->operands[1];
}

}  // namespace

bool canPack(const Contraction& contraction) {
  const Value& right = contraction.right;
  if (!contraction.laneAxis || !isCompileTimeConstant(right) ||
      !isStatic(extentsOf(contraction.reduction->indices)))
    return false;
  const Stage* main = largestSource(right);
  return !isLowPrecision(main) || onlyMoves(right, *main) || !hasConditions(right);
}

bool decodesWeights(const Contraction& contraction) {
  return canPack(contraction) && isLowPrecision(largestSource(contraction.right));
}

void packWeights(const LoweredKernel& lowered, LoweredModel& model, int64_t width, int64_t run) {
  Stage& kernel = *lowered.stage;
  if (const auto* contraction = lowered.as<Contraction>(); contraction && canPack(*contraction)) {
    const Value right = Packer(kernel, *contraction, model, width, run).pack(contraction->right);
    kernel.body = replaceNode(kernel.body, contraction->reduction,
                              contractScaled(contraction->reduction->indices, contraction->left, right));
  }
}

}  // namespace kiln::codegen
