#include "lib/onnx/import.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "kiln/ir/op_definition.h"
#include "lib/onnx/choose_outputs.h"
#include "lib/onnx/expansions/expanded_operators.h"
#include "lib/onnx/external_data.h"
#include "lib/onnx/input_shapes.h"
#include "lib/onnx/last_position.h"
#include "lib/onnx/model_file.h"
#include "lib/onnx/nodes/node_importer.h"
#include "lib/onnx/opsets/opsets.h"
#include "lib/onnx/opsets/schemas.h"
#include "lib/ops/ops.h"
#include "lib/support/error_context.h"

namespace kiln {
namespace {

class Importer {
 public:
  Importer(ModelFile& file, const std::string& folder, const ImportOptions& options, Namesakes& namesakes,
           Ir& ir)
      : model_(file.model),
        rawData_(file.rawData),
        folder_(folder),
        options_(options),
        namesakes_(namesakes),
        ir_(ir),
        graph_(ir.getMainGraph()),
        nodes_(file.model, folder, options.variesRanks, options.stateInputs),
        scope_{&graph_} {}

  void run() {
    readInfo();
    reserveNames(model_.graph());
    readInitializers();
    readInputs();
    for (const std::string& name : ir_.info().initializers) {
      if (!scope_.values.contains(name))
        scope_.values[name] = {graph_.addWeight(initializers_.at(name), name)};
    }
    nodes_.importNodes(model_.graph().node(), scope_, outputNamesOf(model_.graph()));
    readOutputs();
    nodes_.reportProblems();
    if (std::ssize(graph_.outputs()) < model_.graph().output_size())
      throw InputError("one of its outputs is computed from an input that is left out");
  }

 private:
  void reserveNames(const onnx::GraphProto& graph) {
    for (const std::string& name : weightNamesOf(graph)) ir_.reserveName(name);
    for (const onnx::NodeProto& node : graph.node()) {
      for (const std::string& name : node.output()) ir_.reserveName(name);
      for (const auto& attribute : node.attribute()) {
        if (attribute.has_g()) reserveNames(attribute.g());
      }
    }
  }

  void readInfo() {
    // A model made of other domains' operators alone need not import the standard one. Its export gets an
    // opset that runtimes already read.
    constexpr int64_t assumedOpset = 26;
    scope_.opset =
        standardOpset(model_.opset_import()).value_or(model_.opset_import_size() > 0 ? assumedOpset : 1);
    const auto isUnchanged = [&](const onnx::NodeProto& node) {
      if (!isStandardDomain(node.domain()) || isExpandedOperator(node.op_type(), oldestImportOpset))
        return model_.functions_size() == 0;
      const auto* schema = linkedSchema(node.op_type(), oldestImportOpset);
      return schema && schema->since_version() <= scope_.opset &&
             std::ranges::none_of(node.attribute(), &onnx::AttributeProto::has_g);
    };
    if (scope_.opset < oldestImportOpset && std::ranges::all_of(model_.graph().node(), isUnchanged))
      scope_.opset = oldestImportOpset;
    int64_t newest = scope_.opset;
    for (const auto& function : model_.functions())
      newest = std::max(newest, standardOpset(function.opset_import()).value_or(0));
    if (newest > canonicalOpset && !options_.allowsNewerOpset) {
      throw InputError(
          "it uses opset ", newest, ", which is newer than kiln knows: kiln reads ", oldestImportOpset,
          " to ", canonicalOpset,
          ". Export it again with one of those, or pass --allow_newer_opset to read it as opset ",
          canonicalOpset, ", at the risk that an operator has changed its meaning since");
    }
    scope_.opset = std::min(scope_.opset, canonicalOpset);
    if (scope_.opset < oldestImportOpset) {
      throw InputError("it uses opset ", scope_.opset, ", and kiln reads ", oldestImportOpset, " to ",
                       canonicalOpset, "; export it again with one of those");
    }
    ir_.info() = {scope_.opset, model_.model_version(), model_.domain(), model_.doc_string(), {}, {}, {}, {}};
    ir_.info().initializers = weightNamesOf(model_.graph());
    for (const auto& entry : model_.metadata_props())
      ir_.info().properties.emplace_back(entry.key(), entry.value());
  }

  /// Runs `read`. If that fails, notes the problem and marks the tensor as unusable.
  void attempt(const char* kind, const std::string& name, const std::function<void()>& read) {
    try {
      read();
    } catch (const InputError& error) {
      nodes_.noteProblem(concat(kind, ' ', quote(name)), error.what());
      scope_.values[name] = {};
    }
  }

  void readInitializers() {
    for (int position = 0; position < model_.graph().initializer_size(); ++position) {
      onnx::TensorProto& tensor = *model_.mutable_graph()->mutable_initializer(position);
      const Buffer* rawData = rawData_.contains(position) ? &rawData_.at(position) : nullptr;
      attempt("weight", tensor.name(),
              [&] { initializers_.insert_or_assign(tensor.name(), takeTensor(tensor, folder_, rawData)); });
    }
    for (const auto& sparse : model_.graph().sparse_initializer()) {
      const std::string& name = sparse.values().name();
      attempt("weight", name,
              [&] { initializers_.insert_or_assign(name, readSparseTensor(sparse, folder_)); });
    }
  }

  void readInputs() {
    // Until IR version 4 every initializer had to be listed as an input, so the listing meant nothing.
    const bool frozen = options_.freezeDefaults || model_.ir_version() < 4;
    std::vector<const onnx::ValueInfoProto*> inputs;
    Strings names;
    for (const onnx::ValueInfoProto& input : model_.graph().input()) {
      if (frozen && initializers_.contains(input.name())) continue;
      inputs.push_back(&input);
      names.push_back(input.name());
    }
    const auto checkNames = [&](const auto& given, const char* flag) {
      for (const auto& [name, value] : given) {
        if (std::ranges::find(names, name) != names.end()) continue;
        throw UsageError(flag, ": the model has no input ", quote(name), ". ", suggestName(name, names));
      }
    };
    checkNames(options_.inputShapes, "--input_shape");
    checkNames(options_.boundInputs, "--bind");
    checkNames(options_.pictures, "--preprocess");

    const InputShapes shapes(model_.graph(), options_);
    for (const onnx::ValueInfoProto* input : inputs) {
      if (scope_.values.contains(input->name()) && !scope_.values[input->name()].exists()) continue;
      attempt("input", input->name(), [&] { scope_.values[input->name()] = {readInput(*input, shapes)}; });
    }
  }

  Tensor* readInput(const onnx::ValueInfoProto& input, const InputShapes& shapes) {
    const std::string& name = input.name();
    if (!input.type().has_tensor_type())
      throw InputError("only tensors are supported, not sequences, maps or optionals");
    const ElementType type = elementTypeOfCode(input.type().tensor_type().elem_type());
    if (const auto picture = options_.pictures.find(name); picture != options_.pictures.end()) {
      if (options_.boundInputs.contains(name))
        throw UsageError("--bind and --preprocess both name ", quote(name), "; leave one out");
      const Shape shape = shapes.of(input, namesakes_);
      return withContext("--preprocess: the input " + quote(name),
                         [&] { return addPictureInput(graph_, name, type, shape, picture->second); });
    }
    if (const auto bound = options_.boundInputs.find(name); bound != options_.boundInputs.end()) {
      if (bound->second.type() != type) {
        throw UsageError("--bind gives ", quote(name), ' ', bound->second.type(), " data, but it is ", type);
      }
      return graph_.addWeight(bound->second, name);
    }
    const auto fallback = initializers_.find(name);
    if (fallback == initializers_.end()) return graph_.addInput(name, type, shapes.of(input, namesakes_));
    const Array& data = fallback->second;
    const Shape shape =
        input.type().tensor_type().has_shape() ? shapes.of(input, namesakes_) : toShape(data.shape());
    const bool fits = std::ranges::equal(shape, data.shape(), [](const Expr& extent, int64_t actual) {
      return !extent.isConstant() || extent == actual;
    });
    if (!fits || data.type() != type)
      throw InputError("it is ", type, shape, ", but its default is ", data.type(), data.shape());
    return graph_.addInput(name, type, shape, data);
  }

  void readOutputs() {
    if (model_.graph().output_size() == 0) throw InputError("the model has no outputs");
    for (const onnx::ValueInfoProto& output : model_.graph().output())
      attempt("the output", output.name(), [&] { readOutput(output); });
  }

  void readOutput(const onnx::ValueInfoProto& output) {
    if (!scope_.values.contains(output.name())) throw InputError("nothing produces it");
    const Imported& value = scope_.values.at(output.name());
    if (!value.exists()) return;  // the node that makes it has been noted
    if (!value.tensor)
      throw InputError("it is a sequence or an optional; export the model with tensors as outputs");
    const int32_t declared = output.type().tensor_type().elem_type();
    if (declared != 0 && declared != static_cast<int32_t>(value.tensor->type()))
      throw InputError("it is declared as ", elementTypeOfCode(declared), ", but is computed as ",
                       value.tensor->type());
    graph_.addOutput(value.tensor);
  }

  onnx::ModelProto& model_;
  const std::map<int, Buffer>& rawData_;
  std::string folder_;
  const ImportOptions& options_;
  Namesakes& namesakes_;
  Ir& ir_;
  Graph& graph_;
  NodeImporter nodes_;
  Scope scope_;
  std::unordered_map<std::string, Array> initializers_;
};

ModelFile readModel(const ModelSource& source) {
  const Buffer file = source.read();
  return withContext(quote(source.path), [&] { return parseModel(file); });
}

ModelOutline::Port outlinePort(const onnx::ValueInfoProto& value) {
  ModelOutline::Port port{value.name(), "unsupported", declaredExtents(value)};
  try {
    port.type = toString(elementTypeOfCode(value.type().tensor_type().elem_type()));
  } catch (const InputError&) {
    if (value.type().has_tensor_type())
      port.type = lowerCase(onnx::TensorProto::DataType_Name(value.type().tensor_type().elem_type()));
  }
  return port;
}

std::map<std::string, std::string> propertiesOf(const onnx::ModelProto& model) {
  return {{"producer_name", model.producer_name()},
          {"domain", model.domain()},
          {"version", concat(model.model_version())},
          {"description", model.doc_string()},
          {"graph_description", model.graph().doc_string()}};
}

ImportedModel importOnce(const ModelSource& source, const ImportOptions& options, Namesakes& namesakes) {
  const std::string& path = source.path;
  ModelFile file = readModel(source);
  auto ir = std::make_unique<Ir>(file.model.graph().name());
  try {
    Strings dataFiles = findExternalData(file.model, source);
    chooseOutputs(*file.model.mutable_graph(), options.addedOutputs, options.removedOutputs);
    const auto renamed = keepLastPositions(*file.model.mutable_graph(), options.lastPositions);
    ir->rules() = options.rules;
    Importer(file, std::filesystem::path(path).parent_path(), options, namesakes, *ir).run();
    restoreOutputNames(ir->getMainGraph(), renamed);
    ir->info().dataFiles = std::move(dataFiles);
  } catch (const InputError& error) {
    throw error.within(quote(path));
  }
  return {std::move(ir), propertiesOf(file.model)};
}

}  // namespace

ImportedModel importModel(const ModelSource& source, const ImportOptions& options) {
  registerBuiltinOps();
  Namesakes namesakes(options.bindsNames);
  ImportedModel model;
  try {
    model = importOnce(source, options, namesakes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input || !namesakes.areApart()) throw;
    // Some operators, such as Scan, must see equal sizes when compiling.
    Namesakes shared(true);
    return importOnce(source, options, shared);
  }
  if (!namesakes.areApart() || !namesakes.join(*model.ir)) return model;
  model.ir.reset();
  return importOnce(source, options, namesakes);
}

Strings importableOperators() {
  registerBuiltinOps();
  std::set<std::string> types{NodeImporter::flexAttention};
  for (const Strings& list : {expandedOperators(), sequenceOperators, NodeImporter::controlOperators})
    types.insert(list.begin(), list.end());
  for (const std::string& type : registeredOps()) {
    if (isImportable(type)) types.insert(type);
  }
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    const bool expands = schema.HasFunction() || schema.HasContextDependentFunction();
    if (isStandardDomain(schema.domain()) &&
        (isImportable(schema.Name()) || (expands && schema.since_version() <= canonicalOpset)))
      types.insert(schema.Name());
  }
  return {types.begin(), types.end()};
}

ModelOutline outlineModel(const ModelSource& source) {
  const onnx::ModelProto model = readModel(source).model;
  ModelOutline outline;
  outline.opset = standardOpset(model.opset_import()).value_or(0);
  std::set<std::string> weights;
  for (const auto& tensor : model.graph().initializer()) {
    weights.insert(tensor.name());
    outline.weightElements += countElements({tensor.dims().begin(), tensor.dims().end()});
  }
  for (const auto& input : model.graph().input()) {
    if (weights.contains(input.name()) && model.ir_version() < 4) continue;
    outline.inputs.push_back(outlinePort(input));
    outline.inputs.back().hasDefault = weights.contains(input.name());
  }
  for (const auto& output : model.graph().output()) outline.outputs.push_back(outlinePort(output));
  for (const auto& node : model.graph().node()) ++outline.operatorCounts[qualifiedType(node)];
  return outline;
}

}  // namespace kiln
