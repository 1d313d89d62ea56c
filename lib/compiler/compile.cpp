#include "lib/compiler/compile.h"

#include <algorithm>
#include <filesystem>

#include "lib/codegen/compile.h"
#include "lib/compiler/plugins.h"
#include "lib/compiler/size_bounds.h"
#include "lib/compiler/state_names.h"
#include "lib/compiler/state_sizes.h"
#include "lib/compiler/transform.h"
#include "lib/verify/error_budget.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// The files are written at once, because they are most useful when a later step fails.
void dump(const Ir& ir, const CompileOptions& options, Checkpoint checkpoint) {
  const std::string stem =
      fs::path(options.dumpDirectory) / concat(static_cast<int>(checkpoint), '_', nameOf(checkpoint));
  OutputFiles files;
  files.add(stem + ".json", ir.serialise() + '\n');
  addExport(exportModel(*exportable(ir, options.passes), stem + ".onnx"), stem + ".onnx", files);
  files.commit();
}

/// The target on which the device tunes, and runs what a check needs beside the bundle.
std::string targetForDevice(const CompileOptions& options) {
  if (options.targets.size() == 1 || !(options.check.isOn || options.tuning.isOn)) return options.targets[0];
  const Strings runnable = targetsOf(options.device);
  const auto best = std::ranges::find_first_of(runnable, options.targets);
  return best == runnable.end() ? options.targets[0] : *best;
}

bool canRun(const std::string& target, size_t device) {
  const bool isFound = device != 0 || kiln_device_for_target(target.c_str(), &device) == KILN_OK;
  return isFound && std::ranges::count(targetsOf(device), target) > 0;
}

Target configuredTarget(const std::string& name, const CompileOptions& options, const Tuning& tuning = {}) {
  Target target = targetNamed(name);
  target.usesWinograd = options.usesWinograd;
  target.hasHalfPartials = options.hasHalfPartials;
  if (options.cachesKernels.value_or(options.cachePath.has_value())) target.cacheFolder = options.cachePath;
  if (name == tuning.target) target.tuning = tuning.schedules;
  return target;
}

/// Returns the schedules that earlier runs measured.
Tuning readTuning(const CompileOptions& options, const std::string& target) {
  const auto& [isOn, path, seconds] = options.tuning;
  const std::string device = isOn ? describeDevice(options.device).name : "";
  std::error_code ignored;
  if (path.empty() || (isOn && !fs::exists(path, ignored))) return {target, device, {}};
  Tuning tuning = readTuningFile(path, isOn ? Strings{target} : options.targets);
  if (isOn && tuning.device != device) {
    throw UsageError("--tune: ", quote(path), " was measured on ", quote(tuning.device), ", not ",
                     quote(device), "; remove it, or name another with --tuning_file");
  }
  return tuning;
}

ImportedModel runImport(const ModelSource& model, const CompileOptions& options, const Listener& listener,
                        ModelRecord& record) {
  ImportedModel imported = importWithStates(model, boundedImportOptions(options), options.states);
  checkSizeNames(imported.ir->getMainGraph(), options);
  const ModelInfo& info = imported.ir->info();
  for (const std::string& notice : info.notices) listener.warn(notice);
  if (!options.states.empty() && options.batchesPerStep > 1) {
    listener.warn(
        concat("with --batches_per_step, each of the ", options.batchesPerStep,
               " steps keeps a separate state, which goes to the same step of the next run; to pass a "
               "state from step to step, leave --batches_per_step out"));
  }
  record.source = model;
  record.dataFiles = info.dataFiles;
  record.opset = info.opset;
  return imported;
}

/// If there is a checker, returns the graph after each step, from which a failed check is diagnosed.
std::vector<Snapshot> runTransforms(Ir& ir, const CompileOptions& options,
                                    const std::optional<Checker>& checker, const Listener& listener,
                                    ModelRecord& record) {
  using Clock = std::chrono::steady_clock;
  std::vector<Snapshot> history;
  auto start = Clock::now();
  const auto afterStep = [&](const TransformStep& step) {
    const std::chrono::duration<double, std::milli> time = Clock::now() - start;
    if (options.keepsRecord) record.steps.push_back({step, countOperators(ir), time.count()});
    if (checker) history.push_back({step, ir.clone()});
    start = Clock::now();
  };
  const auto atCheckpoint = [&](Checkpoint checkpoint) {
    if (options.keepsRecord) record.checkpoints.emplace_back(nameOf(checkpoint), countOperators(ir));
    if (!options.dumpDirectory.empty()) dump(ir, options, checkpoint);
    start = Clock::now();
  };
  const auto chooseLayers = [&] {
    Strings kept = chooseFullPrecisionLayers(ir, options.precision, options.passes, *options.check.budget,
                                             *checker, listener.inform);
    listener.print(concat("kept in full precision: ", kept.size(), " of ", narrowableLayers(ir).size(),
                          " layers", kept.empty() ? "" : "; --fp16_skip_op_names " + join(kept, ",")));
    return kept;
  };
  const OperatorCounts imported = countOperators(ir);
  transformModel(ir, options, {afterStep, atCheckpoint, chooseLayers, listener.inform});
  checkStateNames(ir.getMainGraph(), options.states);  // A transform may have added or renamed them.
  listener.inform(describeChange(imported, countOperators(ir)));
  return history;
}

Bundle makeBundle(const Ir& ir, const Tuning& tuning, const CompileOptions& options,
                  const Listener& listener) {
  Bundle bundle;
  for (const std::string& name : options.targets) {
    Bundle variant = compileBundle(ir, configuredTarget(name, options, tuning), options.states);
    requireLargestSizes(ir.getMainGraph(), options.largestSizes, variant.plans[0]);
    if (!options.keepsSources) variant.dropSources();
    listener.inform(concat(std::ranges::count(variant.plans[0].steps, Step::Kind::Dispatch, &Step::kind),
                           " dispatches of ", variant.kernels.size(), " kernels for the target ", name));
    bundle.addVariant(std::move(variant));
  }
  bundle.metadata.insert(ir.info().properties.begin(), ir.info().properties.end());
  for (const auto& [name, text] : options.blobs)
    bundle.blobs[name] = text.starts_with('@') ? Buffer::ofFile(text.substr(1)) : Buffer(text);
  return bundle;
}

}  // namespace

void checkOptions(const CompileOptions& options) {
  const auto lock = lockRegistries();
  checkNames(options);
  const CheckOptions& check = options.check;
  if (!options.states.empty() && !options.makesBundle)
    throw UsageError("--state changes only the bundle; add --export_bundle");
  if (check.budget && !check.isOn) throw UsageError("--error_budget needs the check to be on");
  if (check.budget && !isLossy(options.precision.format))
    throw UsageError("--error_budget needs --precision fp16, or one of the formats for weights");
  if (!options.tuning.isOn && !options.tuning.file.empty() && !options.makesBundle && !check.isOn)
    throw UsageError("--tuning_file changes only the bundle; add --export_bundle");
  if (!check.isOn && ((!check.inputDirectories.empty() && !options.tuning.isOn) ||
                      !check.expectDirectories.empty() || check.tolerance))
    throw UsageError("--input_dir, --expect_dir and --tolerance are for --check or --error_budget; add one");
  if (!check.isOn && check.place != CheckPlace::Default)
    throw UsageError("--check_on is for --check or --error_budget; add one");
  if (!check.expectDirectories.empty() && check.expectDirectories.size() != check.inputDirectories.size())
    throw UsageError("--expect_dir needs as many folders as --input_dir, in the same order");
}

Compilation compile(const ModelSource& model, const CompileOptions& given, const Listener& listener,
                    const std::function<void(Phase)>& begin) {
  checkOptions(given);
  const auto lock = lockRegistries();
  CompileOptions options = given;
  options.states = expandStates(model, given.states);
  options.targets = resolveTargets(given.targets, options.device, listener.inform);
  const std::string deviceTarget = targetForDevice(options);
  BuildSettings build{configuredTarget(deviceTarget, options), options.states, options.precision.format,
                      options.batchesPerStep, options.device};
  Compilation result;
  result.tuning = readTuning(options, deviceTarget);

  begin(Phase::Import);
  ImportedModel imported = runImport(model, options, listener, result.record);
  result.ir = std::move(imported.ir);
  Ir& ir = *result.ir;
  std::optional<Checker> checker;
  if (options.check.isOn) checker.emplace(options.check, build, ir, listener);

  begin(Phase::Transform);
  const std::vector<Snapshot> history = runTransforms(ir, options, checker, listener, result.record);

  // This only lays the export out, so it is cheap, and a wrong opset is reported before the long phases.
  begin(Phase::Export);
  if (options.makesExport) result.exported = exportModel(*exportable(ir, options.passes), options.exportPath);

  if (options.tuning.isOn) {
    begin(Phase::Tune);
    build.target.tuning = result.tuning.schedules;
    tune(ir, build, options.check.inputDirectories, options.tuning.seconds, listener);
    result.tuning.schedules = build.target.tuning;
  }
  if (!options.makesBundle && !checker) return result;

  begin(Phase::Compile);
  result.bundle = makeBundle(ir, result.tuning, options, listener);
  result.bundle->properties = std::move(imported.properties);
  if (!checker) return result;

  begin(Phase::Check);
  result.record.tolerance = checker->tolerance();
  for (const std::string& name : options.targets) {
    if (name != deviceTarget && !canRun(name, options.device)) {
      listener.warn(concat("--check leaves out the target ", name, ", which this device cannot run"));
      continue;
    }
    if (options.targets.size() > 1) listener.print(concat("for the target ", name, ':'));
    build.target = configuredTarget(name, options, result.tuning);
    const Bundle variant = result.bundle->only(name);
    result.record.checks = checker->check(variant, listener.print);
    if (result.record.passesChecks()) continue;
    diagnose(history, ir, variant, *checker, options.passes, listener.print);
    break;
  }
  return result;
}

void addExport(const Export& exported, const std::string& path, OutputFiles& files) {
  const auto add = [&](const std::string& name, const std::vector<Buffer>& pieces) {
    files.add(name, [&](const ByteSink& sink) {
      for (const Buffer& piece : pieces) {
        sink(piece.view());
        piece.evict();  // Otherwise the source's weights would stay in memory beside the bundle's.
      }
    });
  };
  if (!exported.data.empty()) add(path + ".data", exported.data);
  add(path, exported.model);
}

}  // namespace kiln
