#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// The files of an exported model, each in pieces. They share the graph's weights and do not copy them.
struct Export {
  std::vector<Buffer> model;
  /// The weights that would take the model past protobuf's 2 GB. It is empty for a smaller model.
  std::vector<Buffer> data;
};

/// Makes standard ONNX, at the opset of the model's rules, or else at the lowest that is at least the
/// source's, at least 13, and has every operator. The model refers to its data as `<path>.data`.
Export exportModel(const Ir& ir, const std::string& path);

}  // namespace kiln
