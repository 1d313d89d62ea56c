#include "lib/onnx/export.h"

#include <algorithm>
#include <filesystem>

#include "kiln/support/version.h"
#include "lib/expr/size_names.h"
#include "lib/onnx/model_file.h"
#include "lib/onnx/opsets/older_opsets.h"
#include "lib/onnx/opsets/schemas.h"

namespace kiln {
namespace {

/// The oldest IR version that may import `opset`, so that older runtimes still load the model.
int64_t irVersionFor(int64_t opset) {
  int64_t version = 6;
  for (const int64_t firstOpset : {12, 15, 19, 21, 23, 24, 25, 28}) version += opset >= firstOpset ? 1 : 0;
  return version;
}

using Weights = std::vector<std::pair<std::string, Array>>;
using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

constexpr const char* functionDomain = "kiln";

/// A size of a body changes between iterations, and runtimes take equal names for equal extents.
void writePort(const Tensor& tensor, const std::string& name, bool namesSizes, onnx::ValueInfoProto& value) {
  value.set_name(name);
  auto& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(tensor.type()));
  auto& shape = *type.mutable_shape();
  for (const Expr& extent : tensor.shape()) {
    auto& dimension = *shape.add_dim();
    if (extent.isConstant()) {
      dimension.set_dim_value(extent.constant());
    } else if (namesSizes && !mentionsLateSize(extent)) {
      dimension.set_dim_param(declaredText(extent));
    }
  }
}

/// The opset cannot express an operator.
struct OpsetTooOld : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Writes the main graph or one function, with the subgraphs inside it. They share one set of names, and one
/// list of weights.
class GraphWriter {
 public:
  GraphWriter(const Graph& graph, int64_t opset, onnx::ModelProto& model)
      : opset_(opset), isChosen_(graph.getIr().rules().opset.has_value()), model_(model) {
    const auto keepNames = [&](const Tensors& tensors) {
      for (const Tensor* tensor : tensors) taken_.insert(names_[tensor] = tensor->name());
    };
    keepNames(graph.inputs());
    keepNames(graph.weights());
    for (const Op* op : graph.ops()) keepNames(op->outputs());
    for (const Tensor* weight : graph.weights()) {
      if (weight->isOutput()) addWeight(*weight);
    }
  }

  const Weights& weights() const { return weights_; }

  void writeNodes(const Graph& graph, Nodes& nodes) {
    for (const Op* op : graph.ops()) writeNode(*op, *nodes.Add());
  }

 private:
  using WeightKey = std::tuple<ElementType, Integers, std::string_view>;

  std::string freshName(std::string name) {
    while (!taken_.insert(name).second) name += concat('_', taken_.size());
    return name;
  }

  /// A body holds its own copy of each weight that it uses, and those become one again here.
  const std::string& addWeight(const Tensor& weight) {
    const Array& data = weight.data();
    const WeightKey key{data.type(), data.shape(), data.bytes().view()};
    if (!names_.contains(&weight) && weightNames_.contains(key)) return weightNames_.at(key);
    if (!names_.contains(&weight)) names_[&weight] = freshName(weight.name());
    const std::string& name = names_[&weight];
    if (written_.insert(&weight).second) weights_.emplace_back(name, data);
    weightNames_.emplace(key, name);
    return name;
  }

  const std::string& emptyWeight() {
    if (emptyName_.empty())
      weights_.emplace_back(emptyName_ = freshName("empty"), Array::ofReals(ElementType::Float32, {0}, {}));
    return emptyName_;
  }

  std::string nameOf(const Tensor* tensor) {
    if (!tensor) return "";
    if (tensor->isWeight()) return addWeight(*tensor);
    if (!names_.contains(tensor)) names_[tensor] = freshName(tensor->name());
    return names_[tensor];
  }

  void writeBody(const Op& op, const Graph& body, onnx::GraphProto& proto) {
    proto.set_name(body.name());
    const size_t own = body.inputs().size() - op.captureCount();
    for (size_t i = 0; i < body.inputs().size(); ++i) {
      const Tensor* input = body.inputs()[i];
      if (i < own) {
        writePort(*input, nameOf(input), false, *proto.add_input());
      } else {
        names_[input] = nameOf(op.input(op.inputs().size() - body.inputs().size() + i));
      }
    }
    writeNodes(body, *proto.mutable_node());
    // Each output needs a node of its own in the body.
    std::unordered_set<const Tensor*> seen;
    for (const Tensor* output : body.outputs()) {
      std::string name = nameOf(output);
      if (!output->producer() || !seen.insert(output).second) {
        onnx::NodeProto& identity = *proto.add_node();
        identity.set_op_type("Identity");
        identity.add_input(name);
        identity.add_output(name = freshName(name));
      }
      writePort(*output, name, false, *proto.add_output());
    }
  }

  void importDomain(const std::string& domain) {
    if (std::ranges::count(model_.opset_import(), domain, &onnx::OperatorSetIdProto::domain) > 0) return;
    auto& entry = *model_.add_opset_import();
    entry.set_domain(domain);
    entry.set_version(1);
  }

  void writeFunction(const Graph& body) {
    if (std::ranges::count(model_.functions(), body.name(), &onnx::FunctionProto::name) > 0) return;
    GraphWriter writer(body, opset_, model_);
    Nodes nodes;
    writer.writeNodes(body, nodes);
    onnx::FunctionProto& function = *model_.add_functions();
    function.set_name(body.name());
    function.set_domain(functionDomain);
    for (const auto& [name, data] : writer.weights()) {
      onnx::NodeProto& constant = *function.add_node();
      constant.set_op_type("Constant");
      constant.add_output(name);
      writeAttribute("value", data, *constant.add_attribute());
    }
    function.mutable_node()->MergeFrom(nodes);
    for (const Tensor* input : body.inputs()) function.add_input(input->name());
    for (const Tensor* output : body.outputs()) function.add_output(output->name());
    *function.mutable_opset_import() = model_.opset_import();
  }

  void verify(const Op& op, const OpSpec& spec, const onnx::NodeProto& node) const {
    try {
      if (!isStandardOperator(node.op_type(), opset_)) throw OpsetTooOld("ONNX has no such operator");
      if (const auto* schema = linkedSchema(node.op_type(), opset_); schema && schema->Deprecated())
        throw OpsetTooOld("ONNX has withdrawn it");
      if (isMisreadAt(op, opset_)) throw OpsetTooOld("ONNX infers another shape");
      if (opset_ < firstOpsetForTypesOf(op)) throw OpsetTooOld("it does not take these types");
      verifyNode(node.op_type(), node, opset_);
      if (isChosen_ && opset_ < canonicalOpset) expectSameMeaning(op, spec, opset_);
    } catch (const std::exception& error) {
      throw OpsetTooOld(concat("the ", describe(op), " is not valid at opset ", opset_, ": ", error.what()));
    }
  }

  void writeNode(const Op& op, onnx::NodeProto& node) {
    OpSpec spec{
        op.type() == "ReadSizes" ? "Identity" : op.type(), op.inputs(), op.attributes(), {}, op.name()};
    for (const Tensor* output : op.outputs()) spec.outputNames.push_back(nameOf(output));
    if (op.type() == "RestoreRank") {
      const bool reshapes = trueShapeOf(*op.output()) != nullptr;
      spec.type = reshapes ? "Reshape" : "Identity";
      spec.inputs.resize(reshapes ? 2 : 1);
      if (reshapes && opset_ >= 14) spec.attributes["allowzero"] = 1;
    } else if (op.type() == "Call") {
      writeFunction(*op.bodies()[0]);
      spec.type = concat(functionDomain, '.', op.bodies()[0]->name());
      spec.attributes.clear();
    } else if (!op.bodies().empty()) {
      spec.inputs.resize(
          std::max<size_t>(spec.inputs.size() - op.captureCount(), op.type() == "Loop" ? 2 : 1));
      spec.attributes.erase("captured");
    }
    downgrade(spec, opset_);
    if (isChosen_) dropLaterDefaults(spec, opset_);
    const size_t dot = spec.type.rfind('.');
    node.set_op_type(spec.type.substr(dot + 1));
    for (const Tensor* input : spec.inputs) node.add_input(nameOf(input));
    // This Resize wants an empty tensor for an absent operand.
    for (int i = 1; spec.type == "Resize" && opset_ < 13 && i < std::min(3, node.input_size()); ++i) {
      if (node.input(i).empty()) node.set_input(i, emptyWeight());
    }
    for (const std::string& name : spec.outputNames) node.add_output(name);
    for (const auto& [name, value] : spec.attributes) {
      onnx::AttributeProto& attribute = *node.add_attribute();
      writeAttribute(name, value, attribute);
      if (Graph* const* body = std::get_if<Graph*>(&value)) writeBody(op, **body, *attribute.mutable_g());
    }
    if (dot == std::string::npos) {
      verify(op, spec, node);
    } else {
      node.set_domain(spec.type.substr(0, dot));
      importDomain(node.domain());
    }
    // onnxruntime refuses two nodes of one name.
    std::string name = op.name();
    while (!name.empty() && nodeNames_[name]++ > 0) name += concat('_', nodeNames_[name]);
    if (!name.empty()) node.set_name(name);
  }

  int64_t opset_;
  bool isChosen_;  ///< by the user, so it may be older than the source's
  onnx::ModelProto& model_;
  std::unordered_map<const Tensor*, std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> nodeNames_;
  std::unordered_set<const Tensor*> written_;
  std::map<WeightKey, std::string> weightNames_;
  Weights weights_;
  std::string emptyName_;
};

/// Writes all but the weights, which it returns.
Weights writeStructure(const Graph& graph, int64_t opset, onnx::ModelProto& model) {
  model.Clear();
  model.add_opset_import()->set_version(opset);
  model.mutable_opset_import(0)->set_domain("");
  onnx::GraphProto& proto = *model.mutable_graph();
  proto.set_name(graph.name().empty() ? "main" : graph.name());
  for (const Tensor* input : graph.inputs()) writePort(*input, input->name(), true, *proto.add_input());
  for (const Tensor* output : graph.outputs()) writePort(*output, output->name(), true, *proto.add_output());
  GraphWriter writer(graph, opset, model);
  try {
    writer.writeNodes(graph, *proto.mutable_node());
  } catch (const OpsetTooOld& error) {
    if (opset == canonicalOpset) throw InternalError(error.what());
    Weights weights = writeStructure(graph, opset + 1, model);
    if (graph.getIr().rules().opset != opset) return weights;
    throw UsageError("--convert_version: ", error.what(), "; use ", model.opset_import(0).version(),
                     " or later, or leave the flag out");
  }
  constexpr int64_t firstWithFunctions = 8;
  model.set_ir_version(std::max(irVersionFor(opset), model.functions_size() > 0 ? firstWithFunctions : 0));
  Weights weights = writer.weights();
  for (const Tensor* input : graph.inputs()) {
    if (const auto& fallback = input->defaultValue()) weights.emplace_back(input->name(), *fallback);
  }
  return weights;
}

/// Returns the external data.
std::vector<Buffer> writeWeights(const Weights& weights, const std::string& path, ModelFile& file) {
  onnx::GraphProto& proto = *file.model.mutable_graph();
  constexpr size_t mostInlineBytes = 2'000'000'000;
  constexpr size_t page = 4096;
  size_t total = proto.ByteSizeLong();
  for (const auto& [name, data] : weights) total += name.size() + data.bytes().size();
  std::vector<Buffer> pieces;
  size_t offset = 0;
  for (const auto& [name, data] : weights) {
    onnx::TensorProto& tensor = *proto.add_initializer();
    describeTensor(data, name, tensor);
    const Buffer bytes = data.packedBytes();
    if (total <= mostInlineBytes || data.bytes().size() < page) {
      file.rawData[proto.initializer_size() - 1] = bytes;
      continue;
    }
    const size_t size = bytes.size();
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] :
         {std::pair{"location", std::filesystem::path(path).filename().string() + ".data"},
          std::pair{"offset", concat(offset)}, std::pair{"length", concat(size)}}) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    pieces.push_back(bytes);
    pieces.emplace_back(std::string((page - size % page) % page, '\0'));
    offset += size + pieces.back().size();
  }
  return pieces;
}

}  // namespace

Export exportModel(const Ir& ir, const std::string& path) {
  ModelFile file;
  onnx::ModelProto& model = file.model;
  const Weights weights = writeStructure(ir.getMainGraph(), ir.exportOpset(), model);
  std::vector<Buffer> data = writeWeights(weights, path, file);
  model.set_producer_name("kiln");
  model.set_producer_version(version);
  model.set_model_version(ir.info().version);
  model.set_domain(ir.info().domain);
  model.set_doc_string(ir.info().description);
  for (const auto& [key, value] : ir.info().properties) {
    auto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  return {serialiseModel(std::move(file)), std::move(data)};
}

}  // namespace kiln
