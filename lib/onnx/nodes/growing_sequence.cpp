// A sequence that a Loop of unknown length appends to. Elements of one shape become a stacked output of the
// loop. Those that differ along an axis are flattened onto the end of a carried tensor.
#include <algorithm>
#include <ranges>

#include "lib/onnx/nodes/loop_sequence.h"

namespace kiln {
namespace {

/// Whether a dimension depends on a size that is set inside the body, and so may differ between iterations.
bool mayVary(const Expr& dimension, const Graph& body) {
  bool varies = false;
  forEachVariable(dimension, [&](const Atom& atom) {
    const Expr size = Expr::size(atom.name);
    const auto hasIt = [&](const Tensor* input) {
      return std::ranges::any_of(input->shape(), [&](const Expr& other) { return other.mentions(size); });
    };
    varies = varies || (atom.name.starts_with(lateMark) &&
                        (body.isLocalSize(size) || std::ranges::none_of(body.inputs(), hasIt)));
  });
  return varies;
}

std::optional<int64_t> findRaggedAxis(const Tensors& elements, const Graph& body) {
  for (const int64_t axis : allAxes(elements[0]->rank())) {
    for (const Tensor* element : elements) {
      if (element->rank() != elements[0]->rank())
        throw InputError("it appends tensors of different ranks to a sequence");
      const Expr& dimension = element->shape()[axis];
      if (dimension != elements[0]->shape()[axis] || mayVary(dimension, body)) return axis;
    }
  }
  return std::nullopt;
}

class GrowingSequence : public LoopSequence {
 public:
  explicit GrowingSequence(Imported initial) : initial_(std::move(initial)) {
    if (!initial_.sliced) initial_.asSequence();
  }

  Imported enter(LoopBuilder& loop) override {
    if (raggedAxis_) flat_ = loop.carry(loop.outer().addWeight(Array(type_, {0}, Buffer())), {0});
    return {.sequence = Tensors(), .tailOf = this};
  }

  bool leave(LoopBuilder& loop, const Imported& result, LoopResults& results) override {
    if (result.tailOf != this) throw Imported::cannotFollow();
    const Tensors& elements = *result.sequence;
    isAppendedTo_ = !elements.empty();
    if (!isAppendedTo_) return true;
    carriedPlace_ = results.carried.size();
    stackedPlace_ = results.stacked.size();
    if (!raggedAxis_) {
      type_ = elements[0]->type();
      raggedAxis_ = findRaggedAxis(elements, loop.graph());
      // The elements that were there before may be of another length.
      const Tensors earlier = initial_.sequence.value_or(Tensors());
      if (!raggedAxis_ && !earlier.empty())
        raggedAxis_ = findRaggedAxis({earlier[0], elements[0]}, loop.graph());
      if (!raggedAxis_ && initial_.sliced && initial_.sliced->keepsAxis) raggedAxis_ = initial_.sliced->axis;
      results.stacked.push_back(raggedAxis_ ? nullptr : joinAll(loop, elements, 0, true));
      return !raggedAxis_;
    }
    Tensors lengths;
    for (Tensor* element : elements)
      lengths.push_back(dimensionsOf(loop, element, *raggedAxis_, *raggedAxis_ + 1));
    Tensor* rows = moveAxis(loop, joinAll(loop, elements, *raggedAxis_, false), *raggedAxis_, 0);
    results.carried.push_back(
        loop.add("Concat", {flat_, loop.add("Reshape", {rows, Integers{-1}})}, {{"axis", 0}}));
    results.stacked.push_back(joinAll(loop, lengths, 0, false));
    // This empty slice carries the other dimensions out of the loop, which checks that they never change.
    results.stacked.push_back(loop.add("Slice", {rows, Integers{0}, Integers{0}}));
    return true;
  }

  Imported finish(GraphBuilder& builder, const LoopResults& outputs) const override {
    if (!isAppendedTo_) return initial_;
    SlicedSequence all = appended(builder, outputs);
    if (!initial_.sliced) {
      for (Tensor* element : initial_.asSequence() | std::views::reverse)
        all = all.holding(builder, element).followedBy(builder, all);
      return {.sliced = all};
    }
    if (initial_.sliced->axis != all.axis || initial_.sliced->keepsAxis != all.keepsAxis)
      throw Imported::cannotFollow();
    return {.sliced = initial_.sliced->followedBy(builder, all)};
  }

 private:
  SlicedSequence appended(GraphBuilder& builder, const LoopResults& outputs) const {
    Tensor* perElement = mergeWithNextAxis(builder, outputs.stacked[stackedPlace_], 0);
    if (!raggedAxis_) return {perElement, 0, nullptr, false};
    Tensor* others = dimensionsOf(builder, outputs.stacked[stackedPlace_ + 1], 2);
    Tensor* shape = builder.add("Concat", {Integers{-1}, others}, {{"axis", 0}});
    Tensor* rows = builder.add("Reshape", {outputs.carried[carriedPlace_], shape});
    return {moveAxis(builder, rows, 0, *raggedAxis_), *raggedAxis_, perElement};
  }

  Imported initial_;
  bool isAppendedTo_ = false;
  std::optional<int64_t> raggedAxis_;
  ElementType type_ = ElementType::Float32;
  Tensor* flat_ = nullptr;  ///< the carried tensor, inside the body
  size_t carriedPlace_ = 0;
  size_t stackedPlace_ = 0;
};

}  // namespace

std::unique_ptr<LoopSequence> growingSequence(Imported initial) {
  return std::make_unique<GrowingSequence>(std::move(initial));
}

}  // namespace kiln
