// Single tensors on disk: ONNX's .pb, and NumPy's .npy.
#pragma once

#include "kiln/support/array.h"

namespace kiln {

struct TensorFile {
  std::string name;  ///< empty if the file gives none
  Array data;
};

/// Tells the two formats apart by content. Throws InputError naming the path.
TensorFile decodeTensorFile(const Buffer& file, const std::string& path);
inline TensorFile readTensorFile(const std::string& path) {
  return decodeTensorFile(Buffer::ofFile(path), path);
}
std::string encodeTensorProto(const Array& array, const std::string& name);

}  // namespace kiln
