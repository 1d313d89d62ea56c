// Weights that lie in files beside the model. Private to this folder.
#pragma once

#include <onnx/onnx_pb.h>

#include "lib/onnx/import.h"

namespace kiln {

/// The files that the model refers to. Throws InputError if one leaves the model's folder, so that
/// a model cannot have the user's other files copied into an output.
Strings findExternalData(const onnx::ModelProto& model, const ModelSource& source);

/// `size` is used if the tensor gives no length. Throws InputError.
Buffer mapExternalData(const onnx::TensorProto& tensor, const std::string& folder, size_t size);

}  // namespace kiln
