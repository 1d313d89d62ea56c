// One function for each file of patterns.
#pragma once

#include "kiln/ir/pattern.h"

namespace kiln::patterns {

inline void define(std::string name, Strings roots, std::function<bool(Match&)> rewrite) {
  registerPattern({std::move(name), std::move(roots), std::move(rewrite), true, true});
}

inline bool hasOneUse(const Tensor* tensor) { return tensor->consumers().size() == 1 && !tensor->isOutput(); }

void registerAffine();
void registerAttention();
void registerBranchMerging();
void registerChains();
void registerFusions();
void registerRaising();
void registerRemovals();

}  // namespace kiln::patterns
