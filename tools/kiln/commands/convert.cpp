#include <algorithm>

#include "lib/compiler/options/read_options.h"
#include "lib/compiler/plugins.h"
#include "lib/report/report.h"
#include "lib/verify/runner.h"
#include "tools/kiln/poprt/show.h"

namespace kiln::tool {
namespace {

/// Returns whether any was asked for.
bool printLists(const OptionValues& values) {
  if (values.has("list_transforms")) printLine(join(registeredTransforms(), "\n"));
  if (values.has("list_operators")) printLine(join(importableOperators(), "\n"));
  if (values.has("list_all_passes")) showPasses();
  return values.has("list_transforms") || values.has("list_operators") || values.has("list_all_passes");
}

/// One conversion, of one model or of several into one bundle.
class Job {
 public:
  explicit Job(const Request& request)
      : request_(request), device_(request.whole.wholeNumber("device", 0).value_or(0)) {
    if (!isFusion() && !request.whole.has("input_model"))
      throw UsageError("give a model with --input_model, or a subcommand; see kiln --help");
    std::ranges::for_each(request.whole.words("report"), isPagePath);
    Strings ignored;
    whole_ = convertOptionsFrom(request.whole, ignored);
    for (const OptionValues& part : request.parts) {
      ConvertOptions& options = models_.emplace_back(convertOptionsFrom(part, ignored));
      if (!options.dumpDirectory.empty()) options.dumpDirectory += concat("/graph", models_.size() - 1);
    }
    if (!isFusion()) models_.push_back(whole_);
    if (whole_.compiler.wantsFusion && !isFusion())
      throw UsageError("enable_model_fusion needs the models; list them under model_fusion in --config_yaml");
    if (whole_.tuning.isOn && isFusion())
      throw UsageError("--tune does not go with model_fusion; tune each model alone, into one --tuning_file");
    std::ranges::sort(ignored);
    ignored.erase(std::unique(ignored.begin(), ignored.end()), ignored.end());
    if (!ignored.empty())
      logWarning(concat(join(ignored), ignored.size() == 1 ? " has" : " have", " no effect in kiln"));
  }

  void show() const {
    for (const ConvertOptions& model : models_) {
      if (isFusion()) printLine("Model: ", model.inputModel);
      if (request_.whole.has("show")) showPorts(model.inputModel);
      if (request_.whole.has("show_io_stat")) showPortBytes(model);
    }
  }

  int run() {
    whole_.target = resolveTarget(whole_.target, device_);
    for (ConvertOptions& model : models_) model.target = whole_.target;
    const auto needsDevice = [](const ConvertOptions& model) {
      return model.check.isOn || model.tuning.isOn || model.keepsBundle;
    };
    if (std::ranges::any_of(models_, needsDevice)) announceDevice(device_);

    Phases phases(models_.size(), whole_.compiler.showsProgress);
    std::optional<OutputFiles> files(std::in_place);
    const Conversion conversion = isFusion() ? convertTogether(whole_, models_, servicesFor(phases), *files)
                                             : convert(whole_, servicesFor(phases), *files);
    logSteps(conversion);
    std::vector<TrialRun> runs;
    if (!conversion.passesChecks()) {
      files.emplace();
      logWarning("the relative error is over the tolerance, so nothing was written" +
                 std::string(request_.whole.has("report") ? " but the report" : ""));
    } else if (request_.whole.has("run")) {
      phases.begin(Phase::Run);
      for (const Plan& plan : conversion.bundle->plans)
        runs.push_back(runOnSeededInputs(*conversion.bundle, plan, models_[runs.size()], device_));
    }
    phases.begin(Phase::Write);
    if (request_.whole.has("report")) {
      const Json report = makeReport(request_, conversion, runs, phases);
      for (const std::string& path : request_.whole.words("report"))
        files->add(path, isPagePath(path) ? renderPage(report) : toText(report) + '\n');
    }
    const Strings paths = files->commit();
    hideProgress();
    for (const std::string& path : paths) logInfo("wrote " + path);
    return conversion.passesChecks() ? 0 : 1;
  }

 private:
  bool isFusion() const { return !request_.parts.empty(); }

  ConvertServices servicesFor(Phases& phases) const {
    return {logInfo,
            logWarning,
            printLine<std::string>,
            [&phases](Phase phase) { phases.begin(phase); },
            [this](const Bundle& bundle, const std::vector<NamedArrays>& samples) {
              return runSamples(bundle, device_, samples);
            },
            [this](const Bundle& bundle, const NamedArrays& inputs) {
              return loadModel(bundle, device_, inputs);
            },
            whole_.tuning.isOn ? describeDevice(device_).name : ""};
  }

  static void logSteps(const Conversion& conversion) {
    for (const ModelRecord& model : conversion.models) {
      for (const ModelRecord::Step& step : model.steps) {
        logDebug(concat(totalOf(step.operators), " operators after ", step.progress.description,
                        step.progress.passes.empty() ? "" : ": " + join(step.progress.passes)));
      }
    }
  }

  const Request& request_;
  size_t device_;
  ConvertOptions whole_;
  std::vector<ConvertOptions> models_;
};

}  // namespace

int convertCommand(const OptionValues& flags) {
  const Request request = withConfigFile(flags);
  setLoggingLevel(request.whole.text("logging_level", "INFO"));
  refuseUnsupported(request.whole);
  std::ranges::for_each(request.parts, refuseUnsupported);
  loadPlugins(request.whole.words("custom_library_so_paths"));
  if (printLists(request.whole)) return 0;
  Job job(request);
  if (!request.whole.has("show") && !request.whole.has("show_io_stat")) return job.run();
  job.show();
  return 0;
}

}  // namespace kiln::tool
