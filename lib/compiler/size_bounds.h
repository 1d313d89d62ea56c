// Implements --typical_size and --max_size.
#pragma once

#include "lib/compiler/options/options.h"

namespace kiln {

/// The options of the import, in which no typical size is above its bound. Throws UsageError.
ImportOptions boundedImportOptions(const CompileOptions& options);
/// Throws UsageError if either option names no dynamic dimension of the graph's inputs.
void checkSizeNames(const Graph& graph, const CompileOptions& options);
void requireLargestSizes(const Graph& graph, const SizeValues& largest, Plan& plan);

}  // namespace kiln
