// Turns lists of nodes into operators. Private to this folder.
#pragma once

#include <set>

#include "kiln/ir/builder.h"
#include "lib/onnx/nodes/sliced_sequence.h"
#include "lib/onnx/protos.h"

namespace kiln {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using OpsetImports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// The version of the standard domain, if it is imported.
std::optional<int64_t> standardOpset(const OpsetImports& imports);
/// The names that the graphs in a node's attributes take from outside.
std::set<std::string> capturedNames(const onnx::NodeProto& node);
/// The captured names, and the node's inputs.
std::set<std::string> usedNames(const onnx::NodeProto& node);
Strings outputNamesOf(const onnx::GraphProto& graph);
/// The names of the dense initializers, and then of the sparse ones.
Strings weightNamesOf(const onnx::GraphProto& graph);

class LoopSequence;

/// The value of a name: a tensor, a sequence or an empty optional. The last two exist only while importing. A
/// value that is none of these was omitted, or could not be imported.
struct Imported {
  Tensor* tensor = nullptr;
  std::optional<Tensors> sequence{};
  bool isEmptyOptional = false;
  std::optional<SlicedSequence> sliced{};
  /// If this is set, `sequence` holds only what one iteration of a loop appended, and cannot be read.
  const LoopSequence* tailOf = nullptr;

  bool isSequence() const { return sequence || sliced; }
  bool exists() const { return tensor || isSequence() || isEmptyOptional; }
  /// The error for an operation that needs the length of a sequence when compiling.
  static InputError cannotFollow();
  /// These throw InputError if the value is of another kind.
  Tensor* asTensor() const;
  const Tensors& asSequence() const;
  /// The layout of a sequence. A list counts as stacked, and an empty one has no layout.
  std::optional<SequenceLayout> layout() const;
  SlicedSequence laidOutLike(GraphBuilder& builder, const SequenceLayout& layout) const;
  /// Returns a copy with each tensor replaced.
  Imported mapped(const std::function<Tensor*(Tensor*)>& replace) const;
};

using ImportedList = std::vector<Imported>;

ImportedList toImported(const Tensors& tensors);

/// What the names in a list of nodes mean.
struct Scope {
  Graph* graph = nullptr;
  int64_t opset = 0;
  std::unordered_map<std::string, Imported> values{};
  /// False where nodes may be imported more than once.
  bool keepsNames = true;
  int depth = 0;
  // Only in the body of a function:
  std::string callName{};
  std::map<std::string, std::string> outputNames{};
  std::map<std::string, const onnx::AttributeProto*> arguments{};
  /// The dynamic sizes that a Squeeze takes to be 1. See rank_fork.h.
  Shape unitSizes{};
  /// The conditions, by name, that an If takes to be true or false.
  std::map<std::string, bool> assumptions{};
};

/// Thrown when the branches of an If give results of different ranks. A RankFork can import such a node.
struct RanksDiffer : InputError {
  using InputError::InputError;
};

/// A node, with its inputs looked up.
struct NodeCall {
  const onnx::NodeProto& node;
  const Scope& scope;
  ImportedList inputs;
  Strings outputNames;
  Attributes attributes{};  ///< Graph attributes are left out.

  const Imported& input(size_t index) const;
  const onnx::GraphProto& body(const char* name) const;
};

/// Returns the values from `first` on. Throws InputError if one is not a tensor.
Tensors toTensors(const ImportedList& values, size_t first = 0);
/// Runtimes take any tensor of one element as a trip count or a condition, but ONNX's checker wants the ranks
/// inside and outside a body to agree. So the export has only scalars.
Tensor* asScalar(GraphBuilder& builder, Tensor* tensor);

/// The operators on sequences and optionals.
inline const Strings sequenceOperators{"ConcatFromSequence", "Optional",       "OptionalGetElement",
                                       "OptionalHasElement", "SequenceAt",     "SequenceConstruct",
                                       "SequenceEmpty",      "SequenceErase",  "SequenceInsert",
                                       "SequenceLength",     "SplitToSequence"};
ImportedList importSequenceOperator(const NodeCall& call);
/// Concatenates along an axis that the parts have, or stacks along a new one.
Tensor* joinAll(GraphBuilder& builder, const Tensors& sequence, int64_t axis, bool isNewAxis);

/// Carries on past a node that fails, so that one error can list all that is wrong with a model.
class NodeImporter {
 public:
  NodeImporter(const onnx::ModelProto& model, std::string folder, bool variesRanks, Strings stateInputs)
      : model_(model),
        folder_(std::move(folder)),
        variesRanks_(variesRanks),
        stateInputs_(std::move(stateInputs)) {}

  /// The nodes may be in any order. Afterwards the scope has at least the names in `results`, if they exist.
  void importNodes(const Nodes& nodes, Scope& scope, const Strings& results);
  /// Adds the node's outputs to the scope. If it fails, the problem is noted and they are unusable. With
  /// `mayFork`, RanksDiffer is thrown instead of noted.
  void importInto(const onnx::NodeProto& node, Scope& scope, bool mayFork = false);
  /// Like `importInto`, but returns whether it worked and records no problem.
  bool tryToImport(const onnx::NodeProto& node, Scope& scope, bool mayFork);

  void noteProblem(const std::string& subject, const std::string& problem, bool isOfShapes = false);
  /// Throws InputError if anything failed.
  void reportProblems() const;

  static inline const Strings controlOperators{"If", "Loop", "Scan", "SequenceMap"};
  static constexpr const char* flexAttention = "ai.onnx.preview.FlexAttention";

 private:
  const onnx::FunctionProto* localFunction(const onnx::NodeProto& node) const;
  bool checkSupported(const onnx::NodeProto& node, int64_t opset);
  void checkUnreached(const onnx::NodeProto& node, int64_t opset);
  std::string explain(const Error& error, const onnx::NodeProto& node, const Scope& scope) const;
  void countExpansion(int nodeCount, const Scope& caller);
  ImportedList importNode(const onnx::NodeProto& node, const Scope& scope);
  ImportedList importCall(NodeCall& call);
  ImportedList expand(const onnx::FunctionProto& function, const NodeCall& call);

  // import_control_flow.cpp. An empty result means that a problem has been noted.
  using Capture = std::function<Tensor*(Tensor*)>;
  ImportedList importBody(const NodeCall& call, const char* name, Graph& graph, const ImportedList& arguments,
                          const Capture& capture = {});
  ImportedList importLoop(const NodeCall& call);
  /// Returns nothing if the number of iterations is not known.
  std::optional<ImportedList> unrollLoop(const NodeCall& call);
  ImportedList importScan(const NodeCall& call, const Tensors& operands);
  ImportedList importBatchedScan(const NodeCall& call);
  ImportedList importSequenceMap(const NodeCall& call);
  // import_if.cpp
  ImportedList importIf(const NodeCall& call);
  ImportedList importOnlyBranch(const NodeCall& call, bool side, const std::string& reason);
  // import_flex_attention.cpp
  ImportedList importFlexAttention(const NodeCall& call);

  const onnx::ModelProto& model_;
  std::string folder_;
  bool variesRanks_;
  Strings stateInputs_;
  std::map<std::string, Strings> unsupported_;  ///< the nodes of each type
  struct Problem {
    std::string text;
    bool isOfShapes;  ///< The shapes are invalid, so any runtime would fail there.
  };
  std::vector<Problem> problems_;
  /// Maps each input of a subgraph to the outer tensor that it captures, or to null if iterations change it.
  TensorMap captured_;
  std::set<const onnx::FunctionProto*> checkedFunctions_;
  int64_t expandedNodes_ = 0;
};

}  // namespace kiln
