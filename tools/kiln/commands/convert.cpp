#include "lib/compiler/job.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"
#include "tools/kiln/poprt/show.h"
#include "tools/kiln/poprt/trial_run.h"

namespace kiln::tool {
namespace {

/// Returns whether any list was asked for.
bool printLists(const OptionValues& values) {
  if (values.has("list_transforms")) printLine(join(registeredTransforms(), "\n"));
  if (values.has("list_operators")) printLine(join(importableOperators(), "\n"));
  if (values.has("list_all_passes")) showPasses();
  return values.has("list_transforms") || values.has("list_operators") || values.has("list_all_passes");
}

void showModels(const Job& job, const OptionValues& values) {
  for (const JobOptions& options : job.models()) {
    if (job.isFusion()) printLine("Model: ", options.model.path);
    if (values.has("show")) showPorts(options.model.path);
    if (values.has("show_io_stat")) showPortBytes(options);
  }
}

int convert(Job& job, const OptionValues& values) {
  job.run(showProgress);
  for (const ModelRecord& model : job.records()) {
    for (const auto& [step, operators, milliseconds] : model.steps) {
      logDebug(concat(totalOf(operators), " operators after ", step.description,
                      step.passes.empty() ? "" : ": " + join(step.passes)));
    }
  }
  std::vector<TrialRun> runs;
  if (!job.passesChecks()) {
    logWarning(concat("the relative error is over the tolerance, so nothing was written",
                      values.has("report") ? " but the report" : ""));
  } else if (values.has("run")) {
    job.phases().begin(Phase::Run);
    const Bundle& bundle = *job.result().bundle;
    for (const Plan& plan : bundle.plans)
      runs.push_back(runOnSeededInputs(bundle, plan, job.models()[runs.size()]));
  }
  const Strings paths = job.write(runs);
  hideProgress();
  for (const std::string& path : paths) logInfo("wrote " + path);
  return job.passesChecks() ? 0 : 1;
}

}  // namespace

int convertCommand(const OptionValues& flags) {
  const Request request = withConfigFile(flags);
  const OptionValues& values = request.whole;
  setLoggingLevel(values.text("logging_level", "INFO"));
  prepare(request);
  if (printLists(values)) return 0;
  if (request.parts.empty() && !values.has("input_model"))
    throw UsageError("give a model with --input_model, or a subcommand; see kiln --help");
  Job job(request, std::nullopt, /*writesByDefault=*/true, console());
  if (!values.has("show") && !values.has("show_io_stat")) return convert(job, values);
  showModels(job, values);
  return 0;
}

}  // namespace kiln::tool
