#pragma once

#include "lib/codegen/bundle_builder.h"

namespace kiln::codegen {

/// Adds the steps that run the chain through `shader`.
void addSerialSteps(BundleBuilder& builder, const SerialChain& chain, const KernelShader& shader);
/// Adds the steps that run the whole loop through `shader`, a dispatch for many trips. `stops` is not 0 when
/// the loop is over, and `addChecks` adds the steps that a trip must pass.
void addSerialSteps(BundleBuilder& builder, const SerialLoop& loop, const KernelShader& shader,
                    const Expr& stops, const std::function<void()>& addChecks);

}  // namespace kiln::codegen
