#include <algorithm>

#include "kiln/support/error.h"
#include "lib/bundle/manifest.h"
#include "lib/bundle/write_plan.h"
#include "lib/bundle/zip.h"

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;

Json encode(const Expr& expr);
Json encode(const Parameter& parameter);
Json encode(const TaskBuffer& buffer);
Json encode(const Task& task);
Json encode(const Kernel& kernel);
Json encode(const Field& field);
Json encode(const CallOperand& operand);
Json encode(const GraphCall& call);
Json encode(const ComputeGraph& graph);

template <typename List>
Json encodeAll(const List& items, Json list = Json::array()) {
  for (const auto& item : items) list.push_back(encode(item));
  return list;
}

Json encode(const Expr& expr) { return manifest::encodeExpr(expr); }

Json encode(const DeviceNeeds& needs) {
  return {{"features", needs.features}, {"limits", needs.limits}, {"subgroup_size", needs.subgroupSize}};
}

Json encode(const Parameter& parameter) {
  Json json{{"name", parameter.name},
            {"type", toString(parameter.type)},
            {"shape", encodeAll(parameter.shape)},
            {"passing", manifest::passings.at(static_cast<size_t>(parameter.passing))}};
  if (parameter.isSize) json["is_size"] = true;
  if (!parameter.offsets.empty()) json["offsets"] = parameter.offsets;
  return json;
}

Json encode(const Signature& signature) {
  return {{"name", signature.name},
          {"parameters", encodeAll(signature.parameters)},
          {"results", encodeAll(signature.results)}};
}

Json encode(const TaskBuffer& buffer) {
  return {{"kind", manifest::bufferKinds.at(static_cast<size_t>(buffer.kind))}, {"index", buffer.index}};
}

Json encode(const Task& task) {
  return {{"kernel", task.code},
          {"reads", encodeAll(task.reads)},
          {"writes", encodeAll(task.writes)},
          {"grid", encodeAll(task.grid)}};
}

Json encode(const Kernel& kernel) {
  Json json = encode(kernel.signature);
  json["argument_bytes"] = kernel.argumentBytes;
  json["result_bytes"] = kernel.resultBytes;
  json["sizes"] = Json::array();
  for (const auto& [offset, size] : kernel.sizes)
    json["sizes"].push_back({{"offset", offset}, {"value", encode(size)}});
  json["tasks"] = encodeAll(kernel.tasks);
  return json;
}

Json encode(const Field& field) {
  Json json{{"name", field.name},
            {"type", toString(field.type)},
            {"shape", field.shape},
            {"storage", field.storage},
            {"offset", field.offset}};
  if (!field.refusal.empty()) json["refusal"] = field.refusal;
  return json;
}

Json encode(const CallOperand& operand) {
  Json json{{"kind", manifest::operandKinds.at(static_cast<size_t>(operand.kind))}};
  if (operand.kind == CallOperand::Kind::Constant) {
    json["bytes"] = std::vector<uint8_t>(operand.text.begin(), operand.text.end());
  } else if (operand.kind != CallOperand::Kind::None) {
    json["name"] = operand.text;
  }
  return json;
}

Json encode(const GraphCall& call) {
  if (call.callee.empty()) return {{"repeat", encode(call.repeat)}, {"calls", encodeAll(call.body)}};
  return {{"callee", call.callee}, {"operands", encodeAll(call.operands)}};
}

Json encode(const ComputeGraph& graph) {
  Json json = encode(graph.signature);
  json["locals"] = encodeAll(graph.locals);
  json["calls"] = encodeAll(graph.calls);
  return json;
}

int64_t earliestVersionFor(const Bundle& bundle, const Json& models) {
  if (std::ranges::any_of(models, [](const Json& model) { return model.contains("named_sizes"); })) return 4;
  for (const Plan& plan : bundle.plans) {
    if (std::ranges::any_of(plan.outputs, [](const Port& port) { return port.rank.has_value(); })) return 4;
    // An earlier runtime would lose a state that is written in place, when it moved to a larger block.
    if (std::ranges::any_of(plan.states, &State::grows)) return 4;
    if (!std::ranges::all_of(plan.steps, [](const Step& step) { return step.table.empty(); })) return 4;
  }
  if (std::ranges::any_of(bundle.kernels, &KernelCode::bindsResult)) return 3;
  return bundle.namedKernels.empty() && bundle.graphs.empty() && bundle.fields.empty() ? 1 : 2;
}

/// A bundle with little code stays uncompressed, which the runtimes of earlier releases need.
bool compressIfWorthwhile(std::vector<ZipEntry>& entries) {
  constexpr size_t leastBytes = 256 << 10;
  size_t bytes = 0;
  for (const ZipEntry& entry : entries) {
    for (const Buffer& piece : entry.pieces) bytes += piece.size();
  }
  for (ZipEntry& entry : entries) entry.isCompressed = bytes >= leastBytes;
  return bytes >= leastBytes;
}

}  // namespace

void writeBundle(const Bundle& bundle, const ByteSink& sink) {
  std::vector<ZipEntry> entries{{manifest::fileName, {}}};
  const auto addCode = [&](const std::string& stem, const auto& code) {
    if (!code.source.empty()) entries.push_back({stem + ".comp", {Buffer(code.source)}});
    entries.push_back({stem + ".spv", {code.spirv}});
    return entries.back().name;
  };
  Json kernels = Json::array();
  for (const KernelCode& kernel : bundle.kernels) {
    const std::string stem = concat("kernels/", kernels.size(), '_', kernel.schedule);
    kernels.push_back({{"file", addCode(stem, kernel)},
                       {"schedule", kernel.schedule},
                       {"access", kernel.access == BufferAccess::Addresses ? "addresses" : "descriptors"},
                       {"buffers", kernel.bufferCount},
                       {"sizes", kernel.sizeCount}});
    if (!kernel.bindings.empty()) kernels.back()["bindings"] = kernel.bindings;
    if (kernel.hasUniform) kernels.back()["has_uniform"] = true;
    if (kernel.bindsResult) kernels.back()["binds_result"] = true;
    if (const auto& matrices = kernel.withMatrices) {
      kernels.back()["with_matrices"] = {{"file", addCode(stem + "_matrices", *matrices)},
                                         {"tile", matrices->tile},
                                         {"workgroup_size", matrices->workgroupSize},
                                         {"needs", encode(matrices->needs)}};
    }
  }
  const bool isCompressed = compressIfWorthwhile(entries);
  entries.push_back({manifest::weightsFileName, bundle.weights});
  for (const auto& [name, bytes] : bundle.blobs) entries.push_back({manifest::blobFolder + name, {bytes}});
  Json weights = Json::array();
  size_t offset = 0;
  for (const Buffer& weight : bundle.weights) {
    weights.push_back({{"offset", offset}, {"bytes", weight.size()}});
    offset += weight.size();
  }
  Json models = Json::array();
  for (const Plan& plan : bundle.plans) models.push_back(manifest::encodePlan(plan));
  const int64_t version = isCompressed ? 4 : earliestVersionFor(bundle, models);
  Json root{{"format", manifest::formatName},
            {"format_version", version},
            {"producer", bundle.producer},
            {"target", bundle.target},
            {"needs", encode(bundle.needs)},
            {"kernels", kernels},
            {"weights", weights},
            {"models", std::move(models)}};
  if (version >= 2) {
    root["named_kernels"] = encodeAll(bundle.namedKernels);
    root["graphs"] = encodeAll(bundle.graphs);
    root["storage_bytes"] = bundle.storageBytes;
    root["fields"] = encodeAll(bundle.fields);
  }
  entries[0].pieces.emplace_back(root.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
  writeZip(entries, sink);
}

}  // namespace kiln
