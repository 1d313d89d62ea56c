#include "kiln/pipeline/stages.h"

#include "kiln/ir/transform.h"
#include "kiln/transforms/transforms.h"

namespace kiln {
namespace {

const char* nameOf(Checkpoint checkpoint) { return checkpointNames.at(static_cast<size_t>(checkpoint)); }

const Transform& transformNamed(const std::string& name) {
  if (const Transform* transform = findTransform(name)) return *transform;
  throw UsageError("there is no transform ", quote(name), ". ", suggestName(name, registeredTransforms()),
                   " A plugin's transforms need --custom_library_so_paths.");
}

/// A transform that the user asked for is verified whatever it returned.
void applyCustom(Graph& graph, const std::string& name, Checkpoint checkpoint) {
  const Transform& transform = transformNamed(name);
  const std::string culprit =
      concat("the transform ", quote(name), " at the checkpoint ", nameOf(checkpoint));
  const char* fault = " failed: ";
  try {
    transform.apply(graph);
    fault = " left the graph invalid: ";
    graph.verify();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw InternalError(culprit, fault, error.what());
  } catch (...) {
    throw InternalError(culprit, " threw something that is not a std::exception");
  }
}

/// Folding can make a value known and so reveal a fault of the model's, which stays an InputError.
bool applyBuiltin(Graph& graph, const std::string& name) {
  try {
    if (!transformNamed(name).apply(graph)) return false;
    graph.verify();
    return true;
  } catch (const Error& error) {
    throw error.within("in the transform " + name);
  }
}

void simplify(Graph& graph) {
  constexpr int mostRounds = 100;
  for (int round = 0; round < mostRounds; ++round) {
    bool changed = false;
    for (const char* name :
         {"FoldShapes", "FoldConstants", "RemoveIdentities", "Prune", "FoldBatchNormIntoConv"}) {
      changed = applyBuiltin(graph, name) || changed;
    }
    if (!changed) return;
  }
  throw InternalError("the graph still changes after ", mostRounds, " rounds of simplification");
}

}  // namespace

void checkTransformNames(const CompilerOptions& options) {
  registerBuiltinTransforms();
  for (const auto& [checkpoint, names] : options.transforms) {
    for (const std::string& name : names) transformNamed(name);
  }
}

void runStages(Ir& ir, const CompilerOptions& options) {
  checkTransformNames(options);
  Graph& graph = ir.getMainGraph();
  const auto reach = [&](Checkpoint checkpoint) {
    if (!options.transforms.contains(checkpoint)) return;
    for (const std::string& name : options.transforms.at(checkpoint)) applyCustom(graph, name, checkpoint);
  };

  reach(Checkpoint::Fwd0);
  simplify(graph);
  reach(Checkpoint::Fwd1);
  reach(Checkpoint::Bwd0);
  simplify(graph);
  reach(Checkpoint::Prealias);
  reach(Checkpoint::MainLoops);
  applyBuiltin(graph, "Prune");
  reach(Checkpoint::Final);
}

}  // namespace kiln
