#include "lib/schedule/emit/tensors.h"

#include <algorithm>

namespace kiln::codegen {

Tensors::Tensors(Builder& builder, const Stage& result, Pooled pooled)
    : b_(builder), result_(result), destination_(&result), pooled_(std::move(pooled)) {
  arrayFor(result, b_.shader().isSerial);
}

Id Tensors::arrayFor(const Stage& stage, bool isPool) {
  for (const auto& [place, known] : stages_) {
    if (known == &stage) return b_.array(place);
  }
  using Space = shader::Array::Space;
  const bool isResult = &stage == &result_;
  const int place = b_.addArray({.space = isResult ? Space::Result : Space::Source,
                                 .type = stage.type,
                                 .count = stage.start + product(stage.shape),
                                 .isPool = isPool,
                                 .isPinned = stage.isPinned,
                                 .isUpdated = isResult && (isPool || stage.body->opcode == Opcode::Scatter)});
  stages_[place] = &stage;
  return b_.array(place);
}

PoolPlace Tensors::homeOf(const Stage& stage) const {
  const auto found = std::ranges::find(pooled_, &stage, &Pooled::value_type::first);
  return found == pooled_.end() ? PoolPlace{&stage, stage.start} : found->second;
}

Id Tensors::loadAt(const Stage& stage, const Expr& offset, Id guard, Id isUseful) {
  const PoolPlace home = homeOf(stage);
  return b_.load(arrayFor(*home.pool, home.pool != &stage), stage.type, home.start + offset, guard, isUseful);
}

Id Tensors::load(const Stage& stage, const Indices& position, const Activity& activity) {
  Id guard = activity.guard;
  // A load that is in bounds anyway stays unguarded, so that the points of a tile can share it.
  if (activity.exists) {
    Bindings firstLane;
    bindIndex(firstLane, b_.lane(), 0);
    if (!std::ranges::all_of(inside(substitute(position, firstLane), stage.shape), provablyNonNegative))
      guard = b_.both(guard, activity.exists);
  }
  return loadAt(stage, storageOffset(stage, position), guard, activity.isUseful);
}

void Tensors::store(const Indices& position, Id value, Id condition) {
  b_.store(arrayFor(result_, false), homeOf(*destination_).start + storageOffset(*destination_, position),
           value, condition, destination_->type);
}

}  // namespace kiln::codegen
