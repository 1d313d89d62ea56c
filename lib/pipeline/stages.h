#pragma once

#include <functional>

#include "kiln/pipeline/options.h"

namespace kiln {

/// Takes a freshly imported model through every stage and checkpoint. The graph is verified after each
/// transform, and one that throws or breaks it is named in an InternalError. `observe` is called at each
/// checkpoint, after its transforms.
void runStages(Ir& ir, const CompilerOptions& options, const std::function<void(Checkpoint)>& observe);

/// Throws UsageError if the options name a transform, an argument or a pass that there is not.
void checkNames(const CompilerOptions& options);

/// A copy in which operators that the export's opset lacks are written out in others.
std::unique_ptr<Ir> exportable(const Ir& ir, const PassSwitches& passes);

}  // namespace kiln
