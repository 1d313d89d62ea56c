// Implements `kiln run --labels`, which names the classes of a classifier's output.
#pragma once

#include "lib/verify/runner.h"

namespace kiln::tool {

using Labels = std::map<int64_t, std::string>;

/// Reads the blob or the metadata of this name: a label on each line, a list, or a map from class numbers.
/// Throws UsageError.
Labels readLabels(const aot::Module& module, const std::string& name);
/// Prints the best classes of each row of scores, or the label of each class number. Returns false if the
/// output is neither.
bool printLabels(const Array& output, const Labels& labels);

}  // namespace kiln::tool
