#include "lib/onnx/external_data.h"

#include <algorithm>
#include <filesystem>
#include <set>

namespace kiln {
namespace {

namespace fs = std::filesystem;
using Locations = std::set<fs::path>;

size_t parseByteCount(const std::string& key, std::string_view text) {
  if (const auto count = parseInteger(text); count >= 0) return *count;
  throw InputError("its external ", key, " is ", quote(text));
}

fs::path locationOf(const onnx::TensorProto& tensor) {
  std::string text;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") text = entry.value();
  }
  fs::path location = fs::path(text).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == ".." ||
      text.find('\0') < text.size()) {
    throw InputError("the external data of the weight ", quote(tensor.name()),
                     " must be in the model's folder, but is said to be at ", quote(text));
  }
  return location;
}

void collect(const onnx::TensorProto& tensor, Locations& locations) {
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) locations.insert(locationOf(tensor));
}

void collect(const onnx::SparseTensorProto& tensor, Locations& locations) {
  collect(tensor.values(), locations);
  collect(tensor.indices(), locations);
}

void collect(const onnx::GraphProto& graph, Locations& locations);

void collect(const google::protobuf::RepeatedPtrField<onnx::AttributeProto>& attributes,
             Locations& locations) {
  for (const onnx::AttributeProto& attribute : attributes) {
    if (attribute.has_t()) collect(attribute.t(), locations);
    if (attribute.has_sparse_tensor()) collect(attribute.sparse_tensor(), locations);
    if (attribute.has_g()) collect(attribute.g(), locations);
  }
}

void collect(const onnx::GraphProto& graph, Locations& locations) {
  for (const onnx::TensorProto& tensor : graph.initializer()) collect(tensor, locations);
  for (const onnx::SparseTensorProto& tensor : graph.sparse_initializer()) collect(tensor, locations);
  for (const onnx::NodeProto& node : graph.node()) collect(node.attribute(), locations);
}

bool isInside(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

Strings findExternalData(const onnx::ModelProto& model, const ModelSource& source) {
  Locations locations;
  collect(model.graph(), locations);
  for (const onnx::FunctionProto& function : model.functions()) {
    collect(function.attribute_proto(), locations);
    for (const onnx::NodeProto& node : function.node()) collect(node.attribute(), locations);
  }
  const std::string& path = source.path;
  if (source.bytes && !locations.empty() && !fs::path(path).has_parent_path()) {
    throw UsageError("the model in memory has external data in ", quote(locations.begin()->string()),
                     "; set data_folder to the folder of that file");
  }
  Strings files;
  for (const fs::path& location : locations) {
    const fs::path file = fs::path(path).parent_path() / location;
    std::error_code error;
    const fs::path real = fs::canonical(file, error);
    if (error) continue;  // whoever needs it says that it is missing
    // A Hugging Face cache links the model and its data into a folder of blobs.
    if (!isInside(real, fs::canonical(fs::absolute(path).parent_path(), error)) &&
        !isInside(real, fs::canonical(path, error).parent_path()) &&
        real.parent_path().filename() != "blobs") {
      throw InputError("its external data ", quote(file.string()), " is a link to ", quote(real.string()),
                       ", outside the model's folder; if that is the right file, copy it beside the model");
    }
    files.push_back(file);
  }
  return files;
}

Buffer mapExternalData(const onnx::TensorProto& tensor, const std::string& folder, size_t size) {
  size_t offset = 0;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "offset") offset = parseByteCount(entry.key(), entry.value());
    if (entry.key() == "length") size = parseByteCount(entry.key(), entry.value());
  }
  const std::string path = fs::path(folder) / locationOf(tensor);
  try {
    std::error_code ignored;
    if (fs::exists(path, ignored) && !fs::is_regular_file(path)) throw InputError("it is not a file");
    return Buffer::ofFile(path).slice(offset, size);
  } catch (const InputError& error) {
    throw InputError("its external data ", quote(path), " is missing or cut short (", error.what(),
                     "); copy it beside the model");
  }
}

}  // namespace kiln
