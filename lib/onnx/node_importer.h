// Turns lists of nodes into operators. Private to this folder.
#pragma once

#include "kiln/ir/graph.h"
#include "kiln/onnx/protos.h"

namespace kiln {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using OpsetImports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// The version of the standard domain, if it is imported.
std::optional<int64_t> standardOpset(const OpsetImports& imports);

/// What the names in a list of nodes mean.
struct Scope {
  int64_t opset = 0;
  /// A tensor that could not be imported is null here.
  std::unordered_map<std::string, Tensor*> tensors{};
  // Only in the body of a function:
  int depth = 0;
  std::string callName{};
  std::map<std::string, std::string> outputNames{};
  std::map<std::string, const onnx::AttributeProto*> arguments{};
};

/// Carries on past a node that fails, so that one error can list all that is wrong with a model.
class NodeImporter {
 public:
  NodeImporter(Graph& graph, const onnx::ModelProto& model, std::string folder)
      : graph_(graph), model_(model), folder_(std::move(folder)) {}

  /// The nodes may be in any order.
  void importNodes(const Nodes& nodes, Scope& scope);
  void noteProblem(const std::string& subject, const std::string& problem);
  /// Throws InputError if anything failed.
  void reportProblems() const;

 private:
  const onnx::FunctionProto* localFunction(const onnx::NodeProto& node) const;
  bool checkSupported(const onnx::NodeProto& node, int64_t opset);
  Tensors importNode(const onnx::NodeProto& node, const Scope& scope);
  Tensors expand(const onnx::FunctionProto& function, const onnx::NodeProto& call, const OpSpec& spec,
                 const Scope& caller);

  Graph& graph_;
  const onnx::ModelProto& model_;
  std::string folder_;
  std::map<std::string, Strings> unsupported_;  ///< the nodes of each type
  Strings problems_;
  int64_t expandedNodes_ = 0;
};

}  // namespace kiln
