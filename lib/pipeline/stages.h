#pragma once

#include "kiln/pipeline/options.h"

namespace kiln {

/// Takes a freshly imported model through every stage and checkpoint. The graph is verified after each
/// transform, and one that throws or breaks it is named in an InternalError.
void runStages(Ir& ir, const CompilerOptions& options);

/// Throws UsageError if the options name a transform that is not registered.
void checkTransformNames(const CompilerOptions& options);

}  // namespace kiln
