#include "lib/onnx/tensor_file.h"

#include <filesystem>

#include "kiln/support/npy.h"
#include "lib/onnx/protos.h"

namespace kiln {

TensorFile decodeTensorFile(const Buffer& file, const std::string& path) {
  try {
    if (isNpy(file) || path.ends_with(".npy")) return {"", decodeNpy(file)};
    onnx::TensorProto tensor;
    if (file.size() > INT32_MAX || !tensor.ParseFromArray(file.data(), static_cast<int>(file.size())) ||
        !tensor.has_data_type()) {
      throw InputError("it is neither a .npy file nor an ONNX TensorProto");
    }
    return {tensor.name(), takeTensor(tensor, std::filesystem::path(path).parent_path())};
  } catch (const Error& error) {
    throw error.within(quote(path));
  }
}

std::string encodeTensorProto(const Array& array, const std::string& name) {
  onnx::TensorProto tensor;
  writeTensor(array, name, tensor);
  if (tensor.ByteSizeLong() > INT32_MAX) {
    throw UsageError(quote(name),
                     " is over protobuf's 2 GB; give the inputs as .npy files to get .npy outputs");
  }
  return tensor.SerializeAsString();
}

}  // namespace kiln
