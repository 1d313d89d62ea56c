#include "lib/schedule/emit/tensors.h"

#include <algorithm>

namespace kiln::codegen {

Tensors::Tensors(Builder& builder, const Stage& result, Pooled pooled)
    : b_(builder), result_(result), pooled_(std::move(pooled)) {
  arrayFor(result, false);
}

Id Tensors::arrayFor(const Stage& stage, bool isPool) {
  for (const auto& [place, known] : stages_) {
    if (known == &stage) return b_.array(place);
  }
  using Space = shader::Array::Space;
  const bool isResult = &stage == &result_;
  const int place = b_.addArray({.space = isResult ? Space::Result : Space::Source,
                                 .type = stage.type,
                                 .count = product(stage.shape),
                                 .isPool = isPool,
                                 .isPinned = stage.isPinned,
                                 .isUpdated = isResult && stage.body->opcode == Opcode::Scatter});
  stages_[place] = &stage;
  return b_.array(place);
}

Id Tensors::loadAt(const Stage& stage, const Expr& offset, Id guard, Id isUseful) {
  const auto found = std::ranges::find(pooled_, &stage, &Pooled::value_type::first);
  const bool isPooled = found != pooled_.end();
  const PoolPlace home = isPooled ? found->second : PoolPlace{&stage, 0};
  return b_.load(arrayFor(*home.pool, isPooled), stage.type, home.start + offset, guard, isUseful);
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
  b_.store(arrayFor(result_, false), storageOffset(result_, position), value, condition);
}

}  // namespace kiln::codegen
