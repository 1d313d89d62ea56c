#include "lib/compiler/compile.h"

#include <algorithm>
#include <filesystem>

#include "lib/bundle/merge.h"
#include "lib/codegen/compile.h"
#include "lib/compiler/model_fusion.h"
#include "lib/compiler/state_sizes.h"
#include "lib/onnx/export.h"
#include "lib/tune/tuning_file.h"
#include "lib/verify/diagnosis.h"
#include "lib/verify/error_budget.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// Written at once, since they are most wanted when a later step fails.
void dump(const Ir& ir, const ConvertOptions& options, Checkpoint checkpoint) {
  const std::string stem =
      fs::path(options.dumpDirectory) / concat(static_cast<int>(checkpoint), '_', nameOf(checkpoint));
  OutputFiles files;
  files.add(stem + ".json", ir.serialise() + '\n');
  exportModel(*exportable(ir, options.compiler.passes), stem + ".onnx", files);
  files.commit();
}

/// Comes before any model is read, so that a slip is reported at once.
void checkOptions(const ConvertOptions& options) {
  targetNamed(options.target);
  checkNames(options.compiler);
  const CheckOptions& check = options.check;
  if (!options.states.empty() && !options.needsBundle())
    throw UsageError("--state changes only the bundle; add --export_bundle");
  if (check.budget && !isLossy(options.compiler.precision.format))
    throw UsageError("--error_budget needs --precision fp16, or one of the formats for weights");
  if (!options.tuning.isOn && !options.tuning.file.empty() && !options.needsBundle() && !check.isOn)
    throw UsageError("--tuning_file changes only the bundle; add --export_bundle");
  if (!check.isOn && ((!check.inputDirectories.empty() && !options.tuning.isOn) ||
                      !check.expectDirectories.empty() || check.tolerance))
    throw UsageError("--input_dir, --expect_dir and --tolerance are for --check or --error_budget; add one");
  if (!check.isOn && check.place != CheckPlace::Default)
    throw UsageError("--check_on is for --check or --error_budget; add one");
  if (!check.expectDirectories.empty() && check.expectDirectories.size() != check.inputDirectories.size())
    throw UsageError("--expect_dir needs as many folders as --input_dir, in the same order");
}

/// What earlier runs measured.
std::map<std::string, std::string> readSchedules(const ConvertOptions& options, const std::string& device) {
  const std::string& path = options.tuning.file;
  std::error_code ignored;
  if (path.empty() || (options.tuning.isOn && !fs::exists(path, ignored))) return {};
  Tuning tuning = readTuningFile(path, options.target);
  if (options.tuning.isOn && tuning.device != device) {
    throw UsageError("--tune: ", quote(path), " was measured on ", quote(tuning.device), ", not ",
                     quote(device), "; remove it, or name another with --tuning_file");
  }
  return std::move(tuning.schedules);
}

StageHooks hooksFor(Ir& ir, const ConvertOptions& options, const Checker* checker,
                    std::vector<Snapshot>& history, const ConvertServices& services) {
  StageHooks hooks{.report = services.report};
  if (!options.dumpDirectory.empty())
    hooks.atCheckpoint = [&](Checkpoint checkpoint) { dump(ir, options, checkpoint); };
  if (checker) hooks.afterStep = [&](const Progress& step) { history.push_back({step, ir.clone()}); };
  if (options.check.budget) {
    hooks.chooseWideLayers = [&, checker] {
      Strings wide = chooseWideLayers(ir, options.compiler, *options.check.budget, *checker, services.report);
      services.print(concat("kept wide: ", wide.size(), " of ", narrowableLayers(ir).size(), " layers",
                            wide.empty() ? "" : "; --fp16_skip_op_names " + join(wide, ",")));
      return wide;
    };
  }
  return hooks;
}

std::string exportPath(const ConvertOptions& options, const std::string& stem) {
  return fs::path(options.outputDirectory) /
         (options.outputModel.empty() ? stem + ".optimized.onnx" : options.outputModel);
}

Bundle compile(const Ir& ir, const Target& target, const ConvertOptions& options, const Report& report) {
  Bundle bundle = compileBundle(ir, target, options.states);
  if (!options.compiler.keepGlsl) bundle.dropSources();
  for (const auto& [name, text] : options.compiler.blobs)
    bundle.blobs[name] = text.starts_with('@') ? Buffer::ofFile(text.substr(1)) : Buffer(text);
  report(concat(std::ranges::count(bundle.plans[0].steps, Step::Kind::Dispatch, &Step::kind),
                " dispatches of ", bundle.kernels.size(), " kernels for the target ", target.name));
  return bundle;
}

/// All but writing the bundle. `exportIt` is given the transformed model.
Conversion convertModel(const ConvertOptions& options, const ConvertServices& services, OutputFiles& files,
                        const std::function<void(const Ir&)>& exportIt) {
  Target target = targetNamed(options.target);
  target.cacheFolder = options.compiler.cacheFolder();
  auto schedules = readSchedules(options, services.device);

  services.begin(Phase::Import);
  const std::unique_ptr<Ir> ir = importWithStates(options.inputModel, options.import, options.states);
  for (const std::string& notice : ir->info().notices) services.warn(notice);
  if (!options.states.empty() && options.compiler.batchesPerStep > 1) {
    services.warn(
        concat("with --batches_per_step, each of the ", options.compiler.batchesPerStep,
               " steps keeps a separate state, which goes to the same step of the next run; to pass a "
               "state from step to step, leave --batches_per_step out"));
  }
  Conversion conversion;
  ModelRecord& record = conversion.models.emplace_back();
  record.path = options.inputModel;
  record.dataFiles = ir->info().dataFiles;
  record.opset = ir->info().opset;
  std::error_code ignored;
  const bool isInPlace = fs::equivalent(options.inputModel, exportPath(options, ""), ignored);
  files.noteInput(options.inputModel, isInPlace);
  for (const std::string& path : record.dataFiles) files.noteInput(path, isInPlace);

  const OperatorCounts imported = countOperators(*ir);
  std::optional<Checker> checker;
  target.usesWinograd = false;
  if (options.check.isOn)
    checker.emplace(options, target, *ir, services.execute, services.report, services.warn);
  // Only now, so that the model which a check expects sums directly, and in float32.
  target.usesWinograd = options.compiler.usesWinograd;
  target.hasHalfPartials = options.compiler.hasHalfPartials;
  services.begin(Phase::Transform);
  std::vector<Snapshot> history;
  StageHooks hooks = hooksFor(*ir, options, checker ? &*checker : nullptr, history, services);
  if (options.keepsRecord) recordStages(*ir, record, hooks);
  runStages(*ir, options.compiler, hooks);
  checkStateNames(ir->getMainGraph(), options.states);  // only now, since a transform may add or rename ports
  services.report(describeChange(imported, countOperators(*ir)));

  services.begin(Phase::Export);
  exportIt(*ir);
  if (options.compiler.serialiseIr) {
    const std::string& path = options.compiler.serialisedIrPath;
    files.add(path.empty() ? (fs::path(options.outputDirectory) / "ir.json").string() : path,
              ir->serialise() + '\n');
  }
  target.tuning = std::move(schedules);
  if (options.tuning.isOn) {
    services.begin(Phase::Tune);
    tune(*ir, options, target, services.load, services.report);
    files.add(options.tuning.file, toString(Tuning{target.name, services.device, target.tuning}));
  }
  if (!options.needsBundle() && !checker) return conversion;
  services.begin(Phase::Compile);
  conversion.bundle = compile(*ir, target, options, services.report);
  if (!checker) return conversion;
  services.begin(Phase::Check);
  record.tolerance = checker->tolerance();
  record.checks = checker->check(*conversion.bundle, services.print);
  if (!conversion.passesChecks())
    diagnose(history, *ir, *conversion.bundle, *checker, options.compiler.passes, services.print);
  return conversion;
}

void addBundle(const Conversion& conversion, const ConvertOptions& options, OutputFiles& files) {
  if (!conversion.passesChecks()) return;
  const auto write = [&](const ByteSink& sink) { writeBundle(*conversion.bundle, sink); };
  if (options.exportBundle) files.add(fs::path(options.outputDirectory) / "executable.kiln", write);
  if (options.exportPopef) files.add(fs::path(options.outputDirectory) / "executable.popef", write);
}

}  // namespace

bool Conversion::passesChecks() const {
  return std::ranges::all_of(models, [](const ModelRecord& model) {
    return std::ranges::all_of(model.checks, &OutputCheck::passes);
  });
}

Conversion convert(const ConvertOptions& options, const ConvertServices& services, OutputFiles& files) {
  checkOptions(options);
  Conversion conversion = convertModel(options, services, files, [&](const Ir& ir) {
    exportModel(*exportable(ir, options.compiler.passes),
                exportPath(options, fs::path(options.inputModel).filename()), files);
  });
  addBundle(conversion, options, files);
  return conversion;
}

Conversion convertTogether(const ConvertOptions& whole, const std::vector<ConvertOptions>& parts,
                           const ConvertServices& services, OutputFiles& files) {
  std::ranges::for_each(parts, checkOptions);
  Ir together("model_fusion");
  together.info().opset = 0;
  together.rules() = whole.import.rules;
  Conversion conversion;
  for (const ConvertOptions& options : parts) {
    const std::string name = concat("graph", conversion.models.size());
    services.report(concat(name, " is ", quote(options.inputModel)));
    Conversion part = convertModel(options, services, files, [&](const Ir& ir) {
      addSideBySide(ir, name + '/', together);
      if (!options.outputModel.empty())
        exportModel(*exportable(ir, options.compiler.passes), exportPath(options, ""), files);
    });
    conversion.models.push_back(std::move(part.models[0]));
    if (!whole.needsBundle()) continue;
    part.bundle->plans[0].name = name;
    if (conversion.bundle) {
      merge(std::move(*part.bundle), "", *conversion.bundle);
    } else {
      conversion.bundle = std::move(part.bundle);
    }
  }
  exportModel(*exportable(together, whole.compiler.passes), exportPath(whole, together.getMainGraph().name()),
              files);
  addBundle(conversion, whole, files);
  return conversion;
}

}  // namespace kiln
