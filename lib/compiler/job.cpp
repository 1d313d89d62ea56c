#include "lib/compiler/job.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "lib/compiler/model_fusion.h"
#include "lib/compiler/options/read_options.h"
#include "lib/compiler/plugins.h"
#include "lib/report/report.h"

namespace kiln {

namespace fs = std::filesystem;

void prepare(const Request& request) {
  refuseUnsupported(request.whole);
  std::ranges::for_each(request.parts, refuseUnsupported);
  loadPlugins(request.whole.words("custom_library_so_paths"));
}

Job::Job(const Request& request, const std::optional<ModelSource>& model, bool writesByDefault,
         Listener listener)
    : request_(request), listener_(std::move(listener)) {
  std::ranges::for_each(request.whole.words("report"), isPagePath);
  const auto lock = lockRegistries();
  Strings ignored;
  // The joint export takes its default name from this source, which is never read.
  whole_ =
      readOptions(request.whole, isFusion() ? ModelSource{"model_fusion"} : model, writesByDefault, ignored);
  for (const OptionValues& part : request.parts) {
    JobOptions& options = models_.emplace_back(readOptions(part, std::nullopt, writesByDefault, ignored));
    options.makesExport = options.writesExport = !part.text("output_model").empty();
    if (!options.dumpDirectory.empty()) options.dumpDirectory += concat("/graph", models_.size() - 1);
  }
  if (!isFusion()) models_.push_back(whole_);
  if (whole_.wantsFusion && !isFusion())
    throw UsageError("enable_model_fusion needs the models; list them under model_fusion in --config_yaml");
  if (whole_.tuning.isOn && isFusion())
    throw UsageError("--tune does not go with model_fusion; tune each model alone, into one --tuning_file");
  chooseJointOpset();
  const std::set<std::string> names(ignored.begin(), ignored.end());
  if (!names.empty())
    listener_.warn(concat(join(names), names.size() == 1 ? " has" : " have", " no effect in kiln"));
}

void Job::chooseJointOpset() {
  const auto opsetOf = [](const JobOptions& model) { return model.import.rules.opset; };
  std::optional<int64_t>& joint = whole_.import.rules.opset;
  if (!joint && std::ranges::count(models_, opsetOf(models_[0]), opsetOf) == std::ssize(models_))
    joint = opsetOf(models_[0]);
  for (const JobOptions& model : models_) {
    if (opsetOf(model) == joint || !opsetOf(model)) continue;
    const std::string problem = concat(
        "model_fusion: the convert_version ", *opsetOf(model), " of ", quote(model.model.path),
        " does not apply to the joint export, which has one opset; for that, set it outside model_fusion");
    if (!model.writesExport) throw UsageError(problem, ", or give this model an output_model of its own");
    listener_.warn(problem);
  }
}

void Job::run(const ProgressSink& progress) {
  whole_.targets = resolveTargets(whole_.targets, whole_.device, listener_.inform);
  for (JobOptions& model : models_) model.targets = whole_.targets;
  std::ranges::for_each(models_, checkOptions);
  const auto needsDevice = [](const JobOptions& model) { return model.check.isOn || model.tuning.isOn; };
  if (request_.whole.has("run") || std::ranges::any_of(models_, needsDevice)) {
    if (whole_.targets.size() == 1) {
      whole_.device = deviceForTarget(whole_.targets[0], whole_.device);
      for (JobOptions& model : models_) model.device = deviceForTarget(whole_.targets[0], model.device);
    }
    listener_.inform(deviceNotice(whole_.device));
  }

  phases_ = Phases(models_.size(), whole_.showsProgress.value_or(true) ? progress : ProgressSink());
  const auto begin = [&](Phase phase) {
    phases_.begin(phase);
    if (phase != Phase::Export || (!whole_.writesExport && whole_.bundlePaths.empty())) return;
    // A folder that cannot be made is reported now, and not after minutes of tuning.
    const std::string& path = whole_.writesExport ? whole_.exportPath : whole_.bundlePaths[0];
    std::error_code error;
    fs::create_directories(fs::weakly_canonical(fs::absolute(path), error).parent_path(), error);
    if (error) throw ResourceError("cannot write ", quote(path), ": ", error.message());
  };
  for (const JobOptions& model : models_) {
    if (isFusion()) listener_.inform(concat("graph", results_.size(), " is ", quote(model.model.path)));
    records_.push_back(results_.emplace_back(compile(model.model, model, listener_, begin)).record);
  }
  if (isFusion()) results_.push_back(fuseModels(results_, whole_));
}

bool Job::passesChecks() const { return std::ranges::all_of(records_, &ModelRecord::passesChecks); }

void Job::addOutputs(OutputFiles& files) const {
  for (size_t i = 0; i < models_.size(); ++i) {
    const JobOptions& model = models_[i];
    std::error_code ignored;
    const bool isInPlace = fs::equivalent(model.model.path, model.exportPath, ignored);
    files.noteInput(model.model.path, isInPlace);
    for (const std::string& path : records_[i].dataFiles) files.noteInput(path, isInPlace);
  }
  if (!passesChecks()) return;
  for (size_t i = 0; i < results_.size(); ++i) {
    const JobOptions& options = i < models_.size() ? models_[i] : whole_;
    if (options.writesExport) addExport(results_[i].exported, options.exportPath, files);
    if (options.serialisesIr && i < models_.size())
      files.add(options.irPath, results_[i].ir->serialise() + '\n');
  }
  if (whole_.tuning.isOn && !whole_.tuning.file.empty())
    files.add(whole_.tuning.file, toString(result().tuning));
  for (const std::string& path : whole_.bundlePaths)
    files.add(path, [&](const ByteSink& sink) { writeBundle(*result().bundle, sink); });
}

Strings Job::write(const std::vector<TrialRun>& runs) {
  phases_.begin(Phase::Write);
  OutputFiles files;
  addOutputs(files);
  if (request_.whole.has("report")) {
    Json report = makeReport(request_, records_, result().bundle, runs, listener_.warn);
    for (const auto& [name, time] : phases_.milliseconds()) report["timings"][name + "_ms"] = time;
    for (const std::string& path : request_.whole.words("report"))
      files.add(path, isPagePath(path) ? renderPage(report) : toText(report) + '\n');
  }
  return files.commit();
}

Error currentError() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return ResourceError("out of memory");
  } catch (const std::length_error&) {
    return ResourceError("out of memory");
  } catch (const fs::filesystem_error& error) {
    return ResourceError(error.what());
  } catch (const std::exception& error) {
    return InternalError("a fault in kiln: ", error.what());
  } catch (...) {
    return InternalError("a plugin threw something that is not a std::exception");
  }
}

}  // namespace kiln
