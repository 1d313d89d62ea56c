// A model's file, read and written around its weights. protobuf would copy each of them, which takes longer
// than all the rest of a conversion. Private to this folder.
#pragma once

#include <map>
#include <vector>

#include <onnx/onnx_pb.h>

#include "kiln/support/buffer.h"

namespace kiln {

struct ModelFile {
  onnx::ModelProto model;
  /// The `raw_data` that the main graph's initializers have been spared, by their position.
  std::map<int, Buffer> rawData;
};

/// Recognises files that are often mistaken for a model, and otherwise parses. The result shares `file`'s
/// bytes. Throws InputError.
ModelFile parseModel(const Buffer& file);

/// Returns the file in pieces. Throws InputError if the whole is over protobuf's limit.
std::vector<Buffer> serialiseModel(ModelFile file);

}  // namespace kiln
