#pragma once

#include <iosfwd>
#include <memory>

#include "kiln/ir/graph.h"

namespace kiln {

inline constexpr int64_t oldestExportOpset = 13;

/// Metadata from the source model, which the export writes back.
struct ModelInfo {
  int64_t opset = canonicalOpset;
  int64_t version = 0;
  std::string domain;
  std::string description;
  std::vector<std::pair<std::string, std::string>> properties;
  Strings initializers;  ///< the weights that were not Constant nodes, in order
  Strings dataFiles;     ///< the paths of its external data
  Strings notices{};     ///< what the user should know about how it was imported
};

/// User settings that every pass must respect.
struct ModelRules {
  std::optional<int64_t> opset;        ///< of the export
  std::optional<int64_t> foldedBytes;  ///< the largest weight that folding may make
};

/// A model.
class Ir {
 public:
  enum class SerialiseFormat : uint8_t { JSON };

  explicit Ir(std::string name) : mainGraph_(&addGraph(std::move(name))) {}
  Ir(const Ir&) = delete;
  Ir& operator=(const Ir&) = delete;
  /// Weights are shared with the copy.
  std::unique_ptr<Ir> clone() const;

  Graph& getMainGraph() { return *mainGraph_; }
  const Graph& getMainGraph() const { return *mainGraph_; }
  void setMainGraph(Graph& graph) { mainGraph_ = &graph; }
  Graph& addGraph(std::string name) { return graphs_.emplace_back(*this, std::move(name)); }
  /// The main graph and every subgraph that it reaches, with callees before their callers.
  std::vector<Graph*> getAllGraphs() const;
  /// Verifies every graph.
  void verify() const;

  /// The opset that the export has, unless an operator needs a later one.
  int64_t exportOpset() const {
    return rules_.opset.value_or(info_.opset < oldestExportOpset ? oldestExportOpset : info_.opset);
  }
  ModelRules& rules() { return rules_; }
  const ModelRules& rules() const { return rules_; }
  ModelInfo& info() { return info_; }
  const ModelInfo& info() const { return info_; }

  /// One line of JSON with PopART's keys: each graph's name, and its operators with producers first.
  std::string serialise() const;
  void serialise(SerialiseFormat format, std::ostream& stream) const;

  /// Keeps `uniqueName` from ever returning this name.
  void reserveName(const std::string& name) { names_.insert(name); }
  std::string uniqueName(const std::string& hint);
  int64_t nextOpId() { return opCount_++; }

 private:
  ModelInfo info_;
  ModelRules rules_;
  std::unordered_set<std::string> names_;
  int64_t nameCount_ = 0;
  int64_t opCount_ = 0;
  std::list<Graph> graphs_;
  Graph* mainGraph_;
};

/// For an output of the model whose rank varies from run to run, the tensor that holds its shape. The output
/// itself is padded with leading ones to its highest rank. Null for any other tensor.
const Tensor* trueShapeOf(const Tensor& output);

using TensorMap = std::unordered_map<const Tensor*, Tensor*>;

/// Copies ops into `graph`. `copies` maps the tensors that they read to tensors of `graph`, and their outputs
/// are added to it. A weight missing from the map is copied. Names are generated unless `keepNames` is set.
void copyOps(const std::vector<Op*>& ops, Graph& graph, TensorMap& copies, bool keepNames);
/// Copies the whole of `body` into `graph`, with `arguments` for its inputs, and returns its outputs there.
Tensors inlineGraph(const Graph& body, Graph& graph, const Tensors& arguments);
/// The counterpart of `tensor` in `graph`, found or copied as in `copyOps`.
Tensor* copyOf(const Tensor* tensor, Graph& graph, TensorMap& copies, bool keepNames);

}  // namespace kiln
