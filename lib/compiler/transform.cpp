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

/// Null if the call has no arguments.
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

/// A name that the imported model did not have may be of an operator that has been added since.
void checkSkippedNames(Ir& ir, PrecisionOptions precision, const Strings& unknown) {
  precision.skippedNames = unknown;
  const Strings missing = markSkipped(ir, precision);
  if (missing.empty()) return;
  throw UsageError("--fp16_skip_op_names: the model has no node ", quote(missing[0]), ". ",
                   suggestName(missing[0], narrowableLayers(ir)));
}

}  // namespace

void checkNames(const CompilerOptions& options) {
  registerBuiltinTransforms();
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

void runStages(Ir& ir, const CompilerOptions& options, const StageHooks& hooks) {
  checkNames(options);
  bool hasMainLoop = false;
  const auto done = [&](Progress step) {
    step.hasMainLoop = hasMainLoop;
    if (hooks.afterStep) hooks.afterStep(step);
  };
  const auto runPasses = [&](Checkpoint checkpoint) {
    const Strings applied = simplify(ir, options.passes);
    if (!applied.empty()) done({concat("the passes before the checkpoint ", nameOf(checkpoint)), applied});
  };
  const auto reach = [&](Checkpoint checkpoint, const std::function<void()>& stage) {
    try {
      stage();
    } catch (const Error& error) {
      throw error.kind() == ErrorKind::Usage
          ? error
          : error.within(concat("before the checkpoint ", nameOf(checkpoint)));
    }
    if (hooks.afterStage) hooks.afterStage(checkpoint);
    if (options.transforms.contains(checkpoint)) {
      for (const TransformCall& call : options.transforms.at(checkpoint)) {
        const std::string description =
            concat("the transform ", quote(call.name), " at the checkpoint ", nameOf(checkpoint));
        applyCustom(ir, call, description);
        done({description});
      }
    }
    if (hooks.atCheckpoint) hooks.atCheckpoint(checkpoint);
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
    runPasses(Checkpoint::Fwd1);
  });
  reach(Checkpoint::Bwd0, [&] {
    if (backward) backward->appendGradients();
  });
  reach(Checkpoint::Prealias, [&] {
    checkSkippedNames(ir, options.precision, unknownNames);
    if (options.precision.format != Precision::Own) {
      PrecisionOptions precision = options.precision;
      if (hooks.chooseWideLayers) precision.skippedNames = hooks.chooseWideLayers();
      const std::string summary = applyPrecision(ir, precision);
      if (hooks.report) hooks.report(summary);
      done({.description = concat("the conversion to ", precision.format), .isPrecision = true});
    }
    runPasses(Checkpoint::Prealias);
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
    if (pruning == options.passes.end() || pruning->second) transformNamed("Prune").apply(ir.getMainGraph());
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
