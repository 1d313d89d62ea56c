#include "transforms/transforms.h"

#include <cmath>
#include <mutex>

#include "kiln/ir/transform.h"
#include "transforms/patterns/patterns.h"

namespace kiln {
namespace {

using Action = std::function<bool(Graph&)>;

class Builtin : public Transform {
 public:
  using Setup = std::function<Action(const Arguments&)>;

  Builtin(std::string name, Setup setup, const Arguments& arguments = Arguments())
      : name_(std::move(name)), setup_(std::move(setup)), action_(setup_(arguments)) {}

  bool apply(Graph& graph) const override { return action_(graph); }
  std::string getName() const override { return name_; }
  std::unique_ptr<Transform> withArguments(const Arguments& arguments) const override {
    return std::make_unique<Builtin>(name_, setup_, arguments);
  }

 private:
  std::string name_;
  Setup setup_;
  Action action_;
};

void registerInEveryGraph(const std::string& name, const std::vector<Action>& actions) {
  const Action everywhere = [actions](Graph& main) {
    bool changed = false;
    for (Graph* graph : main.getIr().getAllGraphs()) {
      for (const Action& action : actions) changed = action(*graph) || changed;
    }
    return changed;
  };
  Transform::registerTransform(
      new Builtin(name, [everywhere](const Arguments&) { return Action(everywhere); }));
}

Action setUpOutline(const Arguments& arguments) {
  return [threshold = arguments.number("threshold", 1)](Graph& graph) {
    return outlineSubgraphs(graph, threshold);
  };
}

Action setUpMainLoop(const Arguments& arguments) {
  const double steps = arguments.number("batches_per_step", 1);
  if (steps < 1 || steps >= Expr::largestSize || steps != std::floor(steps)) {
    throw UsageError("batches_per_step must be a whole number from 1 up, not ", steps);
  }
  return [steps](Graph& graph) { return addMainLoop(graph.getIr(), static_cast<int64_t>(steps)); };
}

}  // namespace

void registerBuiltinTransforms() {
  static std::once_flag once;
  std::call_once(once, [] {
    patterns::registerRemovals();
    patterns::registerRaising();
    patterns::registerAttention();
    patterns::registerChains();
    patterns::registerAffine();
    patterns::registerFusions();
    patterns::registerBranchMerging();
    registerInEveryGraph("FoldConstants", {foldConstants});
    registerInEveryGraph("FoldShapes", {foldShapes});
    registerInEveryGraph("MergeDuplicateOps", {mergeDuplicateOps});
    registerInEveryGraph("Prune", {pruneOps, pruneWeights});
    Transform::registerTransform(new Builtin("MainLoops", setUpMainLoop));
    Transform::registerTransform(new Builtin("SubgraphOutline", setUpOutline));
  });
}

}  // namespace kiln
