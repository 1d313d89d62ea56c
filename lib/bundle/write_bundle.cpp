#include <algorithm>
#include <unordered_map>

#include "kiln/support/error.h"
#include "lib/bundle/manifest.h"
#include "lib/bundle/share_matrices.h"
#include "lib/bundle/spirv_deltas.h"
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
  for (const ComputeGraph& graph : bundle.graphs) {
    if (std::ranges::any_of(graph.locals, &Parameter::isOpen) ||
        std::ranges::any_of(graph.signature.results, &Parameter::isOpen))
      return 4;
  }
  if (std::ranges::any_of(bundle.kernels, &KernelCode::bindsResult)) return 3;
  return bundle.namedKernels.empty() && bundle.graphs.empty() && bundle.fields.empty() ? 1 : 2;
}

Json encode(const MatrixLayout& layout) {
  Json json;
  for (const auto& [key, member] : manifest::layoutKeys) json[key] = layout.*member;
  return json;
}

class Writer {
 public:
  void write(const Bundle& bundle, const ByteSink& sink) {
    std::vector<std::vector<Weight>> weights;
    for (const Bundle* variant : bundle.allVariants()) weights.push_back(variant->weights);
    std::vector<Weight*> all;
    for (std::vector<Weight>& ofVariant : weights) {
      for (Weight& weight : ofVariant) all.push_back(&weight);
    }
    shareMatrices(all);

    choosePacking(bundle);
    Json root{{"format", manifest::formatName}, {"format_version", 0}, {"producer", bundle.producer}};
    if (!bundle.metadata.empty()) root["metadata"] = bundle.metadata;
    if (!bundle.properties.empty()) root["properties"] = bundle.properties;
    root.update(encodeVariant(bundle, weights[0]));
    for (size_t i = 0; i < bundle.variants.size(); ++i) {
      root["variants"].push_back(encodeVariant(bundle.variants[i], weights[i + 1]));
      version_ = 4;
    }
    root["format_version"] = version_;

    entries_[0].pieces.emplace_back(root.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
    for (ZipEntry& entry : entries_) entry.isCompressed = isCompressed_;
    entries_.push_back({manifest::weightsFileName, stored_});
    for (const auto& [name, bytes] : bundle.blobs) entries_.push_back({manifest::blobFolder + name, {bytes}});
    writeZip(entries_, sink);
  }

 private:
  /// Little code stays uncompressed, which the runtimes of earlier releases need. Deltas compress up to three
  /// times better, but other tools cannot read them, so they are for bundles that are much code.
  void choosePacking(const Bundle& bundle) {
    int64_t codeBytes = 0;
    for (const Bundle* variant : bundle.allVariants()) {
      for (const KernelCode& kernel : variant->kernels) codeBytes += std::ssize(kernel.binary.view());
    }
    int64_t weightBytes = 0;
    for (const Weight& weight : bundle.weights) {
      for (const WeightPart& part : weight) weightBytes += std::ssize(part.stored.view());
    }
    isCompressed_ = codeBytes >= 256 << 10;
    usesDeltas_ = codeBytes >= std::max<int64_t>(2 << 20, weightBytes / 4);
    if (isCompressed_) version_ = 4;
  }

  /// Returns the name of its entry, which equal kernels share.
  std::string addCode(const std::string& stem, ShaderLanguage language, const Buffer& binary,
                      const std::string& source) {
    const bool isWgsl = language == ShaderLanguage::Wgsl;
    const bool isDeltas = usesDeltas_ && !isWgsl;
    if (!source.empty() && !isWgsl) entries_.push_back({stem + ".comp", {Buffer(source)}});
    const char* extension = isWgsl ? ".wgsl" : isDeltas ? manifest::deltasExtension : ".spv";
    const auto [place, isNew] = codeFiles_.emplace(binary.view(), stem + extension);
    if (isNew) entries_.push_back({place->second, {isDeltas ? toDeltas(binary) : binary}});
    return place->second;
  }

  Json encodeKernel(const KernelCode& kernel) {
    const std::string stem = concat("kernels/", kernelCount_++, '_', kernel.schedule);
    Json json{{"file", addCode(stem, kernel.language, kernel.binary, kernel.source)},
              {"schedule", kernel.schedule},
              {"access", kernel.access == BufferAccess::Addresses ? "addresses" : "descriptors"},
              {"buffers", kernel.bufferCount},
              {"sizes", kernel.sizeCount}};
    if (!kernel.bindings.empty()) json["bindings"] = kernel.bindings;
    if (kernel.language == ShaderLanguage::Wgsl) {
      json.update({{"language", "wgsl"}, {"results", kernel.resultCount}});
      version_ = 4;
    }
    if (kernel.hasUniform) json["has_uniform"] = true;
    if (kernel.bindsResult) json["binds_result"] = true;
    if (const auto& second = kernel.secondForm) {
      const char* suffix = kernel.language == ShaderLanguage::Wgsl ? "_features" : "_matrices";
      json["with_matrices"] = {
          {"file", addCode(stem + suffix, kernel.language, second->binary, second->source)},
          {"tile", second->tile},
          {"workgroup_size", second->workgroupSize},
          {"needs", encode(second->needs)}};
    }
    return json;
  }

  /// Equal bytes are stored once.
  Json encodePart(const WeightPart& part) {
    const auto [place, isNew] = offsets_.emplace(part.stored.view(), storedBytes_);
    if (isNew) storedBytes_ += stored_.emplace_back(part.stored).size();
    Json json{{"offset", place->second}, {"bytes", part.stored.size()}};
    if (!part.isDerived()) return json;
    version_ = 4;
    const auto& [stored, loaded, winograd] = *part.layouts;
    json.update({{"stored", encode(stored)}, {"loaded", encode(loaded)}, {"winograd", winograd}});
    return json;
  }

  Json encodeWeight(const Weight& weight) {
    if (weight.size() == 1) return encodePart(weight[0]);
    version_ = 4;
    Json parts = Json::array();
    for (const WeightPart& part : weight) parts.push_back(encodePart(part));
    return {{"parts", std::move(parts)}};
  }

  Json encodeVariant(const Bundle& bundle, const std::vector<Weight>& weights) {
    Json json{{"target", bundle.target},
              {"needs", encode(bundle.needs)},
              {"kernels", Json::array()},
              {"weights", Json::array()},
              {"models", Json::array()},
              {"named_kernels", encodeAll(bundle.namedKernels)},
              {"graphs", encodeAll(bundle.graphs)},
              {"storage_bytes", bundle.storageBytes},
              {"fields", encodeAll(bundle.fields)}};
    for (const KernelCode& kernel : bundle.kernels) json["kernels"].push_back(encodeKernel(kernel));
    for (const Weight& weight : weights) json["weights"].push_back(encodeWeight(weight));
    for (const Plan& plan : bundle.plans) json["models"].push_back(manifest::encodePlan(plan));
    version_ = std::max(version_, earliestVersionFor(bundle, json["models"]));
    return json;
  }

  int64_t version_ = 1;
  bool isCompressed_ = false;
  bool usesDeltas_ = false;
  std::vector<ZipEntry> entries_{{manifest::fileName, {}}};
  size_t kernelCount_ = 0;
  std::unordered_map<std::string_view, std::string> codeFiles_;
  std::vector<Buffer> stored_;
  size_t storedBytes_ = 0;
  std::unordered_map<std::string_view, size_t> offsets_;  ///< of each in `stored_`
};

}  // namespace

void writeBundle(const Bundle& bundle, const ByteSink& sink) { Writer().write(bundle, sink); }

}  // namespace kiln
