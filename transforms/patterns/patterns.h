// Helpers that the patterns share, and one registration function for each file of patterns.
#pragma once

#include "kiln/ir/pattern.h"

namespace kiln::patterns {

inline void define(std::string name, Strings roots, std::function<bool(Match&)> rewrite) {
  registerPattern({std::move(name), std::move(roots), std::move(rewrite), true, true});
}

inline bool hasOneUse(const Tensor* tensor) { return tensor->consumers().size() == 1 && !tensor->isOutput(); }

// A pattern that changes a result, however slightly, must check these first.
/// Whether the tensor is rounded, truncated or compared, directly or after more elementwise arithmetic.
bool feedsRounding(const Tensor* tensor);
/// Whether -0 in place of 0 would change a later result, as it changes the sign of 1 / x.
bool showsSignOfZero(const Tensor* tensor);

void registerAffine();
void registerAttention();
void registerBranchMerging();
void registerChains();
void registerFusions();
void registerRaising();
void registerRemovals();

}  // namespace kiln::patterns
