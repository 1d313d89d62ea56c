#pragma once

#include "lib/onnx/preprocess.h"

namespace kiln {

/// Parses the value of one --preprocess, such as "{fit: crop, resize: 256}". Throws UsageError.
Preprocessing parsePreprocessing(const std::string& text);

}  // namespace kiln
