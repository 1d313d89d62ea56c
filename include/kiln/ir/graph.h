// The graph IR: pure SSA, with ONNX's operators as they are at `canonicalOpset`.
#pragma once

#include <list>
#include <unordered_map>
#include <unordered_set>

#include "kiln/expr/shape.h"
#include "kiln/ir/attributes.h"

namespace kiln {

class Graph;
class Ir;
class Op;

inline constexpr int64_t canonicalOpset = 29;
inline constexpr size_t highestRank = 64;

/// Throws InputError if `rank` is above `highestRank`.
void expectRankWithinLimit(size_t rank);

/// What inference knows about a tensor.
struct Facts {
  ElementType type = ElementType::Float32;
  Shape shape{};
  /// The data of a weight, or of a small result that can be computed from weights and static shapes.
  std::optional<Array> value{};
  /// The elements of a small integer result, if they can be written as expressions of run-time sizes.
  std::optional<std::vector<Expr>> elements{};
  /// The same for a float32 result, with each element given as its bit pattern.
  std::optional<std::vector<Expr>> floatBits{};

  /// Returns `floatBits` for a float type, and `elements` otherwise.
  const std::optional<std::vector<Expr>>& symbolic() const { return isReal(type) ? floatBits : elements; }
};

/// What inference learns about an operator itself.
struct Traits {
  std::vector<Requirement> requirements;
  bool forwardsInput = false;
  bool isRandom = false;
  bool makesSizes = false;
  uint64_t valuesNeeded = 0;  ///< bit i is `Op::needsValueOf(i)`
};

class Tensor {
 public:
  /// Unique in the Ir.
  const std::string& name() const { return name_; }
  ElementType type() const { return facts_.type; }
  const Shape& shape() const { return facts_.shape; }
  size_t rank() const { return facts_.shape.size(); }
  const Facts& facts() const { return facts_; }

  /// Null for an input or a weight.
  Op* producer() const { return producer_; }
  /// An operator that reads the tensor twice is here twice.
  const std::vector<Op*>& consumers() const { return consumers_; }

  bool isInput() const { return origin_ == Origin::Input; }
  bool isWeight() const { return origin_ == Origin::Weight; }
  bool isOutput() const { return outputUses_ > 0; }
  bool isUsed() const { return isOutput() || !consumers_.empty(); }
  /// The data of a weight.
  const Array& data() const;
  /// The value that an input takes when the caller omits it.
  const std::optional<Array>& defaultValue() const { return defaultValue_; }

 private:
  friend class Graph;
  enum class Origin : uint8_t { Input, Weight, Result };

  std::string name_;
  bool nameIsGenerated_ = false;
  Origin origin_ = Origin::Result;
  Facts facts_;
  std::optional<Array> defaultValue_;
  Op* producer_ = nullptr;
  std::vector<Op*> consumers_;
  int outputUses_ = 0;
  Graph* graph_ = nullptr;
};

using Tensors = std::vector<Tensor*>;

class Op {
 public:
  int64_t id() const { return id_; }
  const std::string& type() const { return type_; }
  const std::string& name() const { return name_; }
  Graph& graph() const { return *graph_; }
  const Attributes& attributes() const { return attributes_; }

  /// An omitted optional input is null.
  const Tensors& inputs() const { return inputs_; }
  Tensor* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  const Tensors& outputs() const { return outputs_; }
  Tensor* output(size_t index = 0) const { return outputs_.at(index); }

  /// The conditions that the op places on sizes that are known only at run time.
  const std::vector<Requirement>& requirements() const { return traits_.requirements; }
  /// Its first output is its first input, unchanged.
  bool forwardsInput() const { return traits_.forwardsInput; }
  /// Its results differ from one evaluation to the next.
  bool isRandom() const { return traits_.isRandom; }
  /// Whether the op introduces data-dependent dimensions, which are known only while the model runs.
  bool makesSizes() const { return traits_.makesSizes; }
  /// Whether the op needs this input's value at compile time, as it does for a list of axes.
  bool needsValueOf(size_t index) const { return index < 64 && (traits_.valuesNeeded >> index & 1U) != 0; }
  /// The subgraphs in its attributes, such as the body of a Loop.
  std::vector<Graph*> bodies() const;
  /// The number of trailing inputs that are passed on to each subgraph as its trailing inputs.
  size_t captureCount() const { return attributes_.integer("captured", std::ssize(inputs_)); }
  /// Whether `--precision` must leave this op unchanged. Ops that a pattern replaces it with inherit the
  /// flag.
  bool keepsPrecision() const { return keepsPrecision_; }
  /// An erased operator stays readable until the transform that erased it returns.
  bool isErased() const { return erased_; }

 private:
  friend class Graph;

  int64_t id_ = 0;
  std::string type_;
  std::string name_;
  Attributes attributes_;
  Tensors inputs_;
  Tensors outputs_;
  Traits traits_;
  bool erased_ = false;
  bool keepsPrecision_ = false;
  Graph* graph_ = nullptr;
};

/// Such as "Conv node 'stem'", for messages.
std::string describe(const Op& op);
std::string describeNode(const std::string& type, const std::string& name, const std::string& firstOutput);

struct OpSpec {
  std::string type;
  Tensors inputs;
  Attributes attributes{};
  Strings outputNames{""};  ///< one for each output; an empty name is generated
  std::string name{};
};

/// Owns operators and tensors, and makes every change to them. Pointers to either stay valid, even once they
/// are erased, until the running transform returns.
class Graph {
 public:
  Graph(Ir& ir, std::string name) : ir_(ir), name_(std::move(name)) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Ir& getIr() const { return ir_; }
  const std::string& name() const { return name_; }
  void setName(std::string name) { name_ = std::move(name); }
  const Tensors& inputs() const { return inputs_; }
  const Tensors& outputs() const { return outputs_; }
  Tensors weights() const;
  /// Null if there is none.
  Tensor* findTensor(const std::string& name) const;
  /// The operators, producers first. It is a copy, so the graph may be edited while it is walked.
  /// Throws InternalError on a cycle.
  std::vector<Op*> ops() const;

  Tensor* addInput(const std::string& name, ElementType type, Shape shape,
                   std::optional<Array> defaultValue = std::nullopt);
  /// Adds a subgraph input with the type, shape and symbolic elements of `outer`, but not its constant value.
  Tensor* addParameter(const std::string& name, const Tensor& outer);
  /// For the body of a loop: a size that may differ from one iteration to the next.
  Expr localSize(const std::string& key) const { return Expr::size(concat(lateMark, name_, '.', key)); }
  bool isLocalSize(const Expr& extent) const;
  /// For the body of a loop: adds the iteration number, whose value is `localSize("i")`, and the condition.
  Tensor* addLoopCounter();
  /// Copies an input of the graph `owner`, replacing that graph's local sizes with this graph's.
  Tensor* addInputLike(const Tensor& input, const Graph& owner);
  Tensor* addWeight(const Array& data, const std::string& name = "");
  /// Infers the outputs at once. If the operator is invalid, throws InputError and changes nothing.
  Op* addOp(OpSpec spec);
  /// Adds an operator with one output, and returns that.
  Tensor* add(std::string type, Tensors inputs, Attributes attributes = {});
  void addOutput(Tensor* tensor);
  void setOutputs(const Tensors& tensors);
  void rename(Tensor* tensor, const std::string& name);

  void setInput(Op* op, size_t index, Tensor* tensor);
  void setAttribute(Op* op, const std::string& name, Attribute value);
  void keepPrecision(Op* op);
  /// Calls `rewrite` and returns its result. If it erases an op that has `keepsPrecision` set, every op that
  /// it adds inherits the flag.
  bool passingOnMarks(const std::function<bool()>& rewrite);
  /// Redirects every use of `old` to `replacement`, except in the ops that compute `replacement` from `old`.
  /// Graph outputs keep their names, and a replacement with a generated name takes the name of `old`.
  void replaceUses(Tensor* old, Tensor* replacement);
  /// `replaceUses` for each output, then `eraseOp`.
  void replaceOp(Op* op, const Tensors& replacements);
  void eraseOp(Op* op);
  /// Turns an input, or the result of an operator that is about to be erased, into a weight.
  void makeWeight(Tensor* tensor, const Array& data);
  /// Turns a weight into an input whose default value is the weight's data.
  void makeInput(Tensor* weight);
  /// Erases the operator if nothing uses it, and then likewise those that only fed it.
  void eraseIfUnused(Op* op);
  /// Removes an unused weight.
  void eraseWeight(Tensor* weight);

  /// Checks the invariants, infers everything again and frees what was erased. Throws Error.
  void verify();

 private:
  Tensor* addTensor(const std::string& name, const std::string& hint, Tensor::Origin origin, Facts facts);
  void expectOwned(const Tensor* tensor) const;
  void swapNames(Tensor* first, Tensor* second);
  void rewire(Tensor* old, Tensor* replacement, const std::unordered_set<const Op*>& except);
  void forget(Tensor* tensor);
  static void bindBodies(const Op& op);
  Tensor* withKnownElements(Tensor* tensor);
  void inferAgain();

  Ir& ir_;
  std::string name_;
  std::list<Op> ops_;
  std::list<Tensor> tensors_;
  std::unordered_map<std::string, Tensor*> byName_;
  Tensors inputs_;
  Tensors outputs_;
  int64_t erasedMarks_ = 0;
};

}  // namespace kiln
