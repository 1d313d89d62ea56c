#pragma once

#include "kiln/ir/ir.h"
#include "kiln/support/output_files.h"

namespace kiln {

/// Writes standard ONNX, at the opset of the model's rules, or else at the lowest that is at least the
/// source's, at least 13, and has every operator. Weights that would take the file past protobuf's 2 GB go to
/// `<path>.data`.
void exportModel(const Ir& ir, const std::string& path, OutputFiles& files);

}  // namespace kiln
