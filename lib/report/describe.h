// Describes models and bundles as JSON, for `kiln inspect` and reports.
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/onnx/import.h"
#include "lib/report/json.h"

namespace kiln {

Json describeModel(const ModelOutline& model);
/// `sizes` are the words of --size. Unless `isForJson` is set, each signature is one line of text.
Json describeBundle(const Bundle& bundle, const Strings& sizes, bool isForJson);

/// Returns the sizes that the plan's memory depends on and that are known before it runs.
Strings sizeNamesOf(const Plan& plan);
/// Returns text like "12.3 MiB".
std::string describeBytes(int64_t bytes);

}  // namespace kiln
