// A Squeeze that names no axes drops every dimension that is 1 in this run, and the branches of an If may
// differ in rank. But a tensor of the graph has one rank. So the nodes from there on are imported once for
// each choice of dimensions that are 1 and conditions that hold, until the ranks agree again, and an If picks
// the variant.
#pragma once

#include "lib/onnx/nodes/node_importer.h"

namespace kiln {

/// Imports one list of nodes into a scope, and holds back the nodes whose ranks vary.
class RankFork {
 public:
  /// `results` are the names that are wanted after the last of `nodes`. Without `dropsDimensions`, a Squeeze
  /// is no reason to fork.
  RankFork(NodeImporter& importer, Scope& scope, const std::vector<const onnx::NodeProto*>& nodes,
           const Strings& results, bool dropsDimensions);

  /// Must be given the nodes in order.
  void import(const onnx::NodeProto& node);
  /// Adds whatever is still held back.
  void finish();

 private:
  /// A dynamic dimension that a Squeeze may drop, and a tensor outside the fork that has it.
  struct Dimension {
    Expr size;
    Tensor* source;
    int64_t axis;
  };
  /// The condition of an If, which is computed outside the fork.
  struct Condition {
    std::string name;
    Tensor* source;
  };

  size_t choiceCount() const { return dimensions_.size() + conditions_.size(); }
  bool canAssume(const onnx::NodeProto& node) const;
  Tensor* isChosen(const Scope& variant, GraphBuilder& builder, const Tensors& arguments) const;
  Tensor* argumentFor(Tensor* source, const Tensors& arguments) const;
  bool findDimensions(const onnx::NodeProto& node);
  void restart();
  void addToVariants(const onnx::NodeProto& node, bool mayFork = false);
  Tensor* captureIn(Scope& variant, Tensor* tensor);
  Strings liveNames() const;
  bool ranksAgree(const std::string& name) const;
  void close();
  void addBranches(const Strings& names);
  Tensors chooseFrom(size_t first, const Strings& names, Graph& graph, const Tensors& arguments);
  Tensors resultsOf(const Scope& variant, const Strings& names, Graph& graph, const Tensors& arguments) const;
  Tensor* valueOf(const Dimension& dimension, GraphBuilder& builder, const Tensors& arguments) const;

  NodeImporter& importer_;
  Scope& scope_;
  bool dropsDimensions_;
  /// For each name, the position of the last node that reads it.
  std::unordered_map<std::string, size_t> lastUses_;
  size_t position_ = 0;

  std::vector<onnx::NodeProto> held_;
  std::set<std::string> heldNames_;
  std::vector<Dimension> dimensions_;
  std::vector<Condition> conditions_;
  /// The variants in which every held node is valid. The last has no dimension of 1 and no true condition.
  std::vector<Scope> variants_;
  /// What the inputs of each variant's graph stand for.
  Tensors captured_;
};

/// Whether the node is a Squeeze that names no axes.
bool squeezesAll(const onnx::NodeProto& node, const Scope& scope);
/// Drops the dynamic dimensions that the scope takes to be 1.
Tensor* withoutUnitSizes(Tensor* tensor, const Scope& scope);

}  // namespace kiln
