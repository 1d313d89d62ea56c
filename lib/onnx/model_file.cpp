#include "lib/onnx/model_file.h"

#include <array>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "kiln/support/error.h"

namespace kiln {
namespace {

using google::protobuf::MessageLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

/// A weight smaller than this is cheaper to copy than to share.
constexpr size_t fewBytes = 16 << 10;

uint32_t tagOf(int field) {
  constexpr uint32_t lengthDelimited = 2;
  return static_cast<uint32_t>(field) << 3U | lengthDelimited;
}

/// Merges `bytes` into `message`, but hands each content of one field to `take`. False if they are damaged.
bool mergeAround(const Buffer& bytes, MessageLite& message, int field,
                 const std::function<bool(const Buffer&)>& take) {
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
  const auto position = [&] { return static_cast<size_t>(stream.CurrentPosition()); };
  size_t merged = 0;
  const auto mergeUpTo = [&](size_t end) {
    return end == merged || message.MergeFromString(bytes.view().substr(merged, end - merged));
  };
  while (position() < bytes.size()) {
    const size_t start = position();
    const uint32_t tag = stream.ReadTag();
    if (tag != tagOf(field)) {
      if (!google::protobuf::internal::WireFormatLite::SkipField(&stream, tag)) return false;
      continue;
    }
    int length = 0;
    if (!mergeUpTo(start) || !stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length)) return false;
    merged = position();
    if (!take(bytes.slice(merged - length, length))) return false;
  }
  return mergeUpTo(bytes.size());
}

bool mergeModel(const Buffer& bytes, ModelFile& file) {
  const auto takeInitializer = [&](const Buffer& initializer) {
    const int position = file.model.graph().initializer_size();
    onnx::TensorProto& tensor = *file.model.mutable_graph()->add_initializer();
    if (initializer.size() < fewBytes) return tensor.ParseFromString(initializer.view());
    return mergeAround(initializer, tensor, onnx::TensorProto::kRawDataFieldNumber, [&](const Buffer& data) {
      file.rawData[position] = data;
      return true;
    });
  };
  return mergeAround(bytes, file.model, onnx::ModelProto::kGraphFieldNumber, [&](const Buffer& graph) {
    return mergeAround(graph, *file.model.mutable_graph(), onnx::GraphProto::kInitializerFieldNumber,
                       takeInitializer);
  });
}

/// What comes before the content of a field.
std::string headingOf(int field, size_t length) {
  std::array<uint8_t, 15> bytes{};  // a tag takes at most 5, and a length at most 10
  uint8_t* afterTag = CodedOutputStream::WriteTagToArray(tagOf(field), bytes.data());
  return {bytes.data(), CodedOutputStream::WriteVarint64ToArray(length, afterTag)};
}

void expectWithinLimit(size_t size) {
  if (size > INT32_MAX)
    throw InputError("the exported model is over protobuf's 2 GB even without its weights");
}

std::string serialise(const MessageLite& message) {
  expectWithinLimit(message.ByteSizeLong());
  return message.SerializeAsString();
}

}  // namespace

ModelFile parseModel(const Buffer& file) {
  const std::string_view start = trim(file.view().substr(0, 256));
  if (file.size() == 0) throw InputError("the file is empty; export or download it again");
  if (start.starts_with("version https://git-lfs"))
    throw InputError("it is a Git LFS pointer; run `git lfs pull`");
  if (start.starts_with('<')) throw InputError("it is a web page, not an ONNX model; download it again");
  if (start.starts_with("PK\3\4") || start.starts_with('\x80')) {
    throw InputError(
        "it is a ZIP archive or a pickle, such as a PyTorch checkpoint or a bundle; export it to ONNX first");
  }
  if (file.size() > INT32_MAX)
    throw InputError("protobuf files end at 2 GB; save the model with external data");
  ModelFile parsed;
  if (!mergeModel(file, parsed) || !parsed.model.has_graph())
    throw InputError(
        "it is not an ONNX model, is cut short, or nests subgraphs over 30 deep; export or download it "
        "again");
  return parsed;
}

// A message's fields may come in any order, so each one that holds weights is put last.
std::vector<Buffer> serialiseModel(ModelFile file) {
  const std::unique_ptr<onnx::GraphProto> graph(file.model.release_graph());
  google::protobuf::RepeatedPtrField<onnx::TensorProto> initializers;
  initializers.Swap(graph->mutable_initializer());

  std::vector<Buffer> pieces{Buffer(serialise(*graph))};
  for (int position = 0; position < initializers.size(); ++position) {
    std::string fields = serialise(initializers[position]);
    const auto spared = file.rawData.find(position);
    const Buffer data = spared == file.rawData.end() ? Buffer() : spared->second;
    if (spared != file.rawData.end())
      fields += headingOf(onnx::TensorProto::kRawDataFieldNumber, data.size());
    pieces.emplace_back(headingOf(onnx::GraphProto::kInitializerFieldNumber, fields.size() + data.size()) +
                        fields);
    pieces.push_back(data);
  }
  size_t graphSize = 0;
  for (const Buffer& piece : pieces) graphSize += piece.size();
  const std::string start = serialise(file.model) + headingOf(onnx::ModelProto::kGraphFieldNumber, graphSize);
  expectWithinLimit(start.size() + graphSize);
  pieces.emplace(pieces.begin(), start);
  return pieces;
}

}  // namespace kiln
