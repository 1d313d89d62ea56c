#include "lib/onnx/opsets/schemas.h"

#include <algorithm>

#include "kiln/ir/graph.h"

namespace kiln {
namespace {

/// One version of an operator that libonnx lacks, or that kiln does not take from it.
struct Revision {
  int64_t opset;
  /// The attributes that it adds, with their defaults. The operator's definition checks their kinds.
  std::map<std::string, std::optional<Attribute>> attributes{};
  /// These are 0 if they have not changed.
  int mostInputs = 0;
  int mostOutputs = 0;
};

using Revisions = std::multimap<std::string, Revision>;

Revisions listRevisions() {
  constexpr std::nullopt_t none = std::nullopt;
  Revisions table;
  const auto add = [&](const char* type, Revision revision) { table.emplace(type, std::move(revision)); };
  add("Attention", {25, {{"left_window_size", -1}, {"right_window_size", -1}}});
  add("CausalConvWithState", {27, {{"activation", "none"}}, 4, 2});
  add("CausalConvWithState", {29, {{"dilation", 1}}});
  add("DequantizePacked", {29, {{"format", none}, {"output_dtype", 1}, {"shape", none}}, 1, 1});
  add("Expm1", {29, {}, 1, 1});
  add("GeGLU", {29, {{"approximate", "none"}}, 2, 1});
  add("GroupedMatMul", {29, {{"transB", 0}}, 4, 1});
  add("HammingWindow", {29, {{"alpha", 0.54F}, {"beta", 0.46F}}});
  add("LinearAttention", {27,
                          {{"chunk_size", 64},
                           {"kv_num_heads", none},
                           {"q_num_heads", none},
                           {"scale", 0.0F},
                           {"update_rule", "gated_delta"}},
                          6,
                          2});
  add("LinearAttention", {29, {{"v_num_heads", 0}}, 6, 3});
  add("Log1p", {29, {}, 1, 1});
  add("LogCumSumExp", {29, {{"axis", 0}}, 1, 1});
  add("MeanVarianceNormalization", {29, {{"epsilon", 1e-9F}}});
  Revision packing{29, {{"axis", -1}, {"bits", none}, {"group_size", none}, {"radix", none}}, 2, 1};
  add("Unpack", packing);
  packing.attributes["output_type"] = 2;
  packing.mostInputs = 1;
  add("Pack", packing);
  add("SpaceToDepth", {28, {{"mode", "DCR"}}});
  add("SwiGLU", {28, {{"alpha", 1.0F}}, 2, 1});
  add("ai.onnx.preview.FlexAttention",
      {1, {{"prob_mod", none}, {"scale", none}, {"score_mod", none}, {"softmax_precision", none}}, 3, 1});

  // These changed only the types or the values that they take.
  for (const char* type : {"BitShift", "Cast", "Celu", "Compress", "DequantizeLinear", "Einsum", "Mod",
                           "OneHot", "QuantizeLinear", "ReverseSequence", "Unique"})
    add(type, {28});
  for (const char* type : {"GatherND", "Gemm", "ScatterElements", "ScatterND"}) add(type, {29});
  return table;
}

/// All the operator's revisions up to `opset`, as one. Its opset is 0 if there are none.
Revision revisionAt(const std::string& type, int64_t opset) {
  static const Revisions table = listRevisions();
  Revision merged{0};
  for (auto [entry, end] = table.equal_range(type); entry != end && entry->second.opset <= opset; ++entry) {
    const Revision& next = entry->second;
    merged.opset = next.opset;
    merged.attributes.insert(next.attributes.begin(), next.attributes.end());
    merged.mostInputs = std::max(merged.mostInputs, next.mostInputs);
    merged.mostOutputs = std::max(merged.mostOutputs, next.mostOutputs);
  }
  return merged;
}

}  // namespace

const onnx::OpSchema* linkedSchema(const std::string& type, int64_t opset) {
  return onnx::OpSchemaRegistry::Schema(type, static_cast<int>(opset), "");
}

bool isLinkedSchemaCurrent(const std::string& type, int64_t opset) {
  const onnx::OpSchema* schema = linkedSchema(type, opset);
  // Attention's windows did not change its types.
  return schema && (type == "Attention" || revisionAt(type, opset).opset <= schema->since_version());
}

bool isStandardOperator(const std::string& type, int64_t opset) {
  return linkedSchema(type, opset) || revisionAt(type, opset).mostInputs > 0;
}

bool takesAttribute(const std::string& type, int64_t opset, const std::string& name) {
  const onnx::OpSchema* schema = linkedSchema(type, opset);
  return (schema && schema->attributes().contains(name)) || revisionAt(type, opset).attributes.contains(name);
}

std::optional<Attribute> defaultAttribute(const std::string& type, const std::string& name) {
  if (const Revision revision = revisionAt(type, canonicalOpset); revision.attributes.contains(name))
    return revision.attributes.at(name);
  const onnx::OpSchema* schema = linkedSchema(type, canonicalOpset);
  if (!schema || !schema->attributes().contains(name)) return std::nullopt;
  const onnx::AttributeProto& value = schema->attributes().at(name).default_value;
  return value.has_type() ? std::optional(readAttribute(value, "")) : std::nullopt;
}

void verifyNode(const std::string& type, const onnx::NodeProto& node, int64_t opset) {
  if (!isStandardOperator(type, opset)) throw InputError("opset ", opset, " has no such operator");
  // libonnx lets some operators have any attribute. ONNX reserves two leading underscores for tools' notes.
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (takesAttribute(type, opset, attribute.name()) || attribute.name().starts_with("__")) continue;
    throw InputError("it has the attribute ", quote(attribute.name()), ", which kiln does not know at opset ",
                     opset, "; export the model without it");
  }
  const Revision revision = revisionAt(type, opset);
  if (revision.mostInputs > 0) {
    if (node.input_size() <= revision.mostInputs && node.output_size() <= revision.mostOutputs) return;
    throw InputError("it has ", node.input_size(), " inputs and ", node.output_size(), " outputs, but opset ",
                     opset, " allows at most ", revision.mostInputs, " and ", revision.mostOutputs);
  }
  const onnx::OpSchema& schema = *linkedSchema(type, opset);
  // Exporters kept writing Upsample and GroupNormalization-18 after they were withdrawn.
  if (schema.Deprecated()) return;
  try {
    if (revision.attributes.empty()) return schema.Verify(node);
    onnx::NodeProto older = node;
    older.clear_attribute();
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (!revision.attributes.contains(attribute.name())) *older.add_attribute() = attribute;
    }
    schema.Verify(older);
  } catch (const std::exception& error) {
    throw InputError(error.what());
  }
}

}  // namespace kiln
