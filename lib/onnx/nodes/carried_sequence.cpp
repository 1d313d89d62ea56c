// A sequence that the body of a Loop reads, or appends to only in some iterations.
#include "lib/onnx/nodes/loop_sequence.h"

namespace kiln {
namespace {

class CarriedSequence : public LoopSequence {
 public:
  CarriedSequence(GraphBuilder& outer, const Imported& initial) {
    if (const auto layout = initial.layout()) start(initial.laidOutLike(outer, *layout));
  }

  // An empty list has no rank yet. The body is first imported with that list, to see what it appends.
  Imported enter(LoopBuilder& loop) override {
    if (!initial_) return {.sequence = Tensors()};
    SlicedSequence inside = *initial_;
    inside.data = loop.carry(inside.data, varyingAxes_);
    if (inside.lengths) inside.lengths = loop.carry(inside.lengths, {0});
    return {.sliced = inside};
  }

  bool leave(LoopBuilder& loop, const Imported& result, LoopResults& results) override {
    if (!initial_) {
      const auto layout = result.layout();
      if (!layout) return true;
      GraphBuilder outer(loop.outer(), "");
      start(Imported{.sequence = Tensors()}.laidOutLike(outer, *layout));
      varyingAxes_ = allAxes(layout->rank);
      return false;
    }
    const SlicedSequence next = result.laidOutLike(loop, initial_->layout());
    place_ = results.carried.size();
    results.carried.push_back(next.data);
    if (next.lengths) results.carried.push_back(next.lengths);
    return true;
  }

  Imported finish(GraphBuilder&, const LoopResults& outputs) const override {
    if (!initial_) return {.sequence = Tensors()};
    size_t place = place_;
    return Imported{.sliced = initial_}.mapped([&](Tensor*) { return outputs.carried[place++]; });
  }

 private:
  void start(const SlicedSequence& initial) {
    initial_ = initial;
    varyingAxes_ = {initial.axis};
  }

  std::optional<SlicedSequence> initial_;
  Integers varyingAxes_;
  size_t place_ = 0;
};

}  // namespace

std::unique_ptr<LoopSequence> carriedSequence(GraphBuilder& outer, const Imported& initial) {
  return std::make_unique<CarriedSequence>(outer, initial);
}

}  // namespace kiln
