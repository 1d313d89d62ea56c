// PopRT's model_fusion, which puts several models into one bundle and one export.
#pragma once

#include "lib/compiler/compile.h"

namespace kiln {

/// Returns a bundle with the models graph0, graph1, ... and an export that has them side by side. The parts
/// lose their bundles. Throws UsageError if one of them is outlined.
Compilation fuseModels(const std::vector<Compilation>& parts, const CompileOptions& options);

}  // namespace kiln
