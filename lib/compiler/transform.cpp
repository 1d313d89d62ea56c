#include "lib/compiler/transform.h"

#include <algorithm>

#include "kiln/ir/decomposition.h"
#include "lib/onnx/opsets/older_opsets.h"
#include "transforms/autodiff/backward.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

const Transform& transformNamed(const std::string& name) {
  if (const Transform* transform = findTransform(name)) return *transform;
  throw UsageError("there is no transform ", quote(name), ". ", suggestName(name, registeredTransforms()),
                   " A plugin's transforms need --custom_library_so_paths.");
}

/// Returns null if the call has no arguments.
std::unique_ptr<Transform> configured(const TransformCall& call) {
  const Transform& transform = transformNamed(call.name);
  if (call.arguments.empty()) return nullptr;
  try {
    std::unique_ptr<Transform> copy = transform.withArguments(call.arguments);
    if (!copy) throw UsageError("it takes no arguments");
    call.arguments.refuseUnread();
    return copy;
  } catch (const std::exception& error) {
    throw UsageError("the transform ", quote(call.name), ": ", error.what());
  }
}

/// A transform that the user asked for is verified whatever it returned.
void applyCustom(Ir& ir, const TransformCall& call, const std::string& culprit) {
  const std::unique_ptr<Transform> copy = configured(call);
  const char* fault = " failed: ";
  try {
    (copy ? *copy : transformNamed(call.name)).apply(ir.getMainGraph());
    fault = " left the graph invalid: ";
    ir.verify();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw InternalError(culprit, fault, error.what());
  } catch (...) {
    throw InternalError(culprit, " threw something that is not a std::exception");
  }
}

/// Marks the skipped operators again, because transforms may have added some since the import. A name is
/// wrong only if the imported model did not have it either.
void markAddedOperators(Ir& ir, const PrecisionOptions& precision, const Strings& unknownAtImport) {
  for (const std::string& name : markSkipped(ir, precision)) {
    if (std::ranges::count(unknownAtImport, name) == 0) continue;
    throw UsageError("--fp16_skip_op_names: the model has no node ", quote(name), ". ",
                     suggestName(name, narrowableLayers(ir)));
  }
}

}  // namespace

void checkNames(const CompileOptions& options) {
  checkSwitches(options.passes);
  for (const auto& [checkpoint, calls] : options.transforms) {
    for (const TransformCall& call : calls) configured(call);
  }
  if (options.loss.empty() && !options.variables.empty()) throw UsageError("--wrt needs --loss");
  const PrecisionOptions& precision = options.precision;
  const Strings types = importableOperators();
  for (const std::string& type : precision.skippedTypes) {
    if (std::ranges::count(types, type) == 0)
      throw UsageError("--fp16_skip_op_types: there is no operator ", quote(type), ". ",
                       suggestName(type, types));
  }
}

void transformModel(Ir& ir, const CompileOptions& options, const TransformHooks& hooks) {
  bool hasMainLoop = false;
  std::string next;  // The name of the checkpoint that is being approached.
  const auto done = [&](TransformStep step) {
    step.hasMainLoop = hasMainLoop;
    step.checkpoint = next;
    hooks.afterStep(step);
  };
  const auto runPasses = [&] {
    const Strings applied = simplify(ir, options.passes);
    if (!applied.empty()) done({"the passes before the checkpoint " + next, applied});
  };
  const auto reach = [&](Checkpoint checkpoint, const std::function<void()>& steps) {
    next = nameOf(checkpoint);
    try {
      steps();
    } catch (const Error& error) {
      throw error.kind() == ErrorKind::Usage ? error : error.within("before the checkpoint " + next);
    }
    if (options.transforms.contains(checkpoint)) {
      for (const TransformCall& call : options.transforms.at(checkpoint)) {
        const std::string description =
            concat("the transform ", quote(call.name), " at the checkpoint ", next);
        applyCustom(ir, call, description);
        done({description});
      }
    }
    hooks.atCheckpoint(checkpoint);
  };

  const Strings unknownNames = markSkipped(ir, options.precision);
  std::optional<BackwardPass> backward;
  reach(Checkpoint::Fwd0, [&] { done({"the import"}); });
  reach(Checkpoint::Fwd1, [&] {
    if (!options.hasConstantWeights) openWeights(ir);
    if (!options.loss.empty()) {
      backward.emplace(ir, options.loss, options.variables);
      done({"preparing for --loss"});
    }
    runPasses();
  });
  reach(Checkpoint::Bwd0, [&] {
    if (!backward) return;
    backward->appendGradients();
    done({"the backward pass"});
  });
  reach(Checkpoint::Prealias, [&] {
    markAddedOperators(ir, options.precision, unknownNames);
    if (options.check.budget) markSkipped(ir, {Precision::Own, {}, hooks.chooseFullPrecisionLayers()});
    if (options.precision.format != Precision::Own) {
      hooks.inform(applyPrecision(ir, options.precision));
      done({.description = concat("the conversion to ", options.precision.format), .isPrecision = true});
    }
    runPasses();
  });
  reach(Checkpoint::MainLoops, [&] {
    hasMainLoop = addMainLoop(ir, options.batchesPerStep);
    if (hasMainLoop) done({"the main loop"});
  });
  reach(Checkpoint::Final, [&] {
    if (options.outlines && outlineSubgraphs(ir.getMainGraph(), options.outlineThreshold)) {
      ir.verify();
      done({"outlining"});
    }
    const auto pruning = options.passes.find("eliminate_deadend");
    const bool prunes = pruning == options.passes.end() || pruning->second;
    if (prunes && transformNamed("Prune").apply(ir.getMainGraph())) done({"pruning"});
  });
}

std::unique_ptr<Ir> exportable(const Ir& ir, const PassSwitches& passes) {
  std::unique_ptr<Ir> copy = ir.clone();
  const auto isTooNew = [&](const Op& op, const Decomposition& decomposition) {
    return decomposition.wholeFromOpset > ir.exportOpset() || op.attributes().contains(raisedMark);
  };
  if (decompose(*copy, isTooNew)) tidy(*copy, passes);
  if (ir.rules().opset) spellOutForOpset(*copy);
  if (passes.contains(periodicFolding) && passes.at(periodicFolding)) {
    for (Graph* graph : copy->getAllGraphs()) {
      if (foldPeriodicWeights(*graph)) pruneWeights(*graph);
    }
  }
  return copy;
}

}  // namespace kiln
