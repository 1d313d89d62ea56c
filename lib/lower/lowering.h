// Turns operators into stages and controls. Private to this folder.
#pragma once

#include <set>

#include "kiln/ir/op_definition.h"
#include "lib/lower/lower.h"

namespace kiln {

/// Whether the tensor is a Cast of a float16 one.
bool isWidenedHalf(const Tensor* tensor);

class Lowering {
 public:
  Lowering(LoweredModel& model, const Target& target)
      : model_(model),
        program_(model.program),
        marksWidenedHalves_(!target.isSimd() && !target.hasHalfPartials) {}

  void addModel(const Graph& graph, const std::vector<StatePair>& states);

 private:
  void addOp(const Op& op);
  void addPlainOp(const Op& op);
  const Stage& stageOf(const Tensor* tensor);
  const Stage& pinned(const Tensor* tensor);
  void require(const Op& op, const Requirement& requirement, size_t segment);

  // control_flow.cpp
  void addBody(const Op& op, const Graph& body);
  void addBranch(const Op& op);
  void addLoop(const Op& op);
  Expr truthOf(const Tensor* condition, const Expr& size);

  // state.cpp
  struct State {
    const Tensor* input;  ///< null in a branch that does not read it
    const Tensor* output;
    const Stage* stage;
    std::vector<size_t> order;  ///< the tensor's axes, as they are stored
    bool isInBranch = false;
    /// The latest tensor that is in the state's own memory, and that memory with the tensor's size.
    const Tensor* current = input;
    const Stage* held = stage;
  };
  void addState(const Graph& graph, const StatePair& pair);
  Stage& inStorageOrder(const State& state, const Stage& stage);
  const Stage& inTensorOrder(const State& state, const Stage& stored, ElementType type);
  void updateStatesInPlace(const Op& op, size_t firstNew);
  void appendInPlace(State& state, const Tensor& tensor, Stage& longer);
  void scatterIntoState(State& state, const Op& op, const Stage& scattered);
  /// Whether this output of an If is a state that its branches write themselves.
  bool isStateOfBranches(const Tensor& output) const;
  /// Adds the size that stands for such a state's length, if there is one, with its value after the branch.
  void matchStateSize(const Tensor& output, const Graph& body, std::vector<Expr>& sizes,
                      std::vector<Expr>& values) const;
  /// The states that the If sets, as they are inside one of its branches.
  std::vector<State> statesOfBranch(const Op& op, const Graph& body) const;
  void finishStates(const std::vector<State>& states);

  LoweredModel& model_;
  Program& program_;
  /// Whether a float32 matmul of float16 values counts as a float16 one. That must never narrow its sums.
  bool marksWidenedHalves_;
  std::unordered_map<const Tensor*, const Stage*> stages_;
  std::set<std::pair<size_t, Expr>> required_;
  std::vector<State> states_;
};

}  // namespace kiln
