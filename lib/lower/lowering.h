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
    const Tensor* input;
    const Tensor* output;
    const Stage* stage;
    std::vector<size_t> order;  ///< the tensor's axes, as they are stored
    bool isAppended = false;
  };
  void addState(const Graph& graph, const StatePair& pair);
  const Stage& inStorageOrder(const State& state, const Stage& stage);
  const Stage& inTensorOrder(const State& state, const Stage& stored);
  bool appendToState(const Op& op);
  void finishStates();

  LoweredModel& model_;
  Program& program_;
  /// Whether a float32 matmul of float16 values counts as a float16 one. That must never narrow its sums.
  bool marksWidenedHalves_;
  std::unordered_map<const Tensor*, const Stage*> stages_;
  std::set<std::pair<size_t, Expr>> required_;
  std::vector<State> states_;
};

}  // namespace kiln
