#include "lib/report/report.h"

#include <filesystem>

#include <openssl/sha.h>

#include "kiln/support/version.h"
#include "lib/config/assignments.h"
#include "lib/plan/memory_plan.h"
#include "lib/report/describe.h"
#include "lib/support/numbers.h"
#include "lib/verify/seeded_sample.h"

namespace kiln {
namespace {

/// It is raised when a member is removed or changes its meaning, but not when one is added.
constexpr int schemaVersion = 1;

Json describeFile(const char* role, const ModelSource& source) {
  Json entry{{"role", role}, {"path", source.path}, {"bytes", nullptr}, {"sha256", nullptr}};
  std::error_code ignored;
  // A pipe cannot be read a second time.
  if (!source.bytes && !std::filesystem::is_regular_file(source.path, ignored)) return entry;
  const Buffer file = source.read();
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(file.data()), file.size(), digest.data());
  std::string text;
  for (const unsigned char byte : digest) text += hexByte(byte);
  entry.update({{"bytes", file.size()}, {"sha256", text}});
  return entry;
}

Json describeInputs(const Request& request, const std::vector<ModelRecord>& models) {
  Json inputs = Json::array();
  const auto add = [&](const char* role, const Words& paths, const std::optional<Buffer>& bytes = {}) {
    for (const std::string& path : paths) {
      if (std::ranges::none_of(inputs, [&](const Json& input) { return input["path"] == path; }))
        inputs.push_back(describeFile(role, {path, bytes}));
    }
  };
  for (size_t i = 0; i < models.size(); ++i) {
    const OptionValues& values = request.parts.empty() ? request.whole : request.parts[i];
    add("model", {models[i].source.path}, models[i].source.bytes);
    add("external data", models[i].dataFiles);
    for (const std::string& word : values.words("bind"))
      add("bound input", {parseAssignment(word, "--bind").second});
    add("tuning file", values.words("tuning_file"));
  }
  add("plugin", request.whole.words("custom_library_so_paths"));
  add("configuration", request.whole.words("config_yaml"));
  return inputs;
}

Json describeOptions(const OptionValues& values) {
  Json options = Json::object();
  for (const Option& option : optionTable()) {
    if (!values.has(option.name)) continue;
    options[option.name] = option.form == Option::Form::Switch  ? Json(true)
                           : option.form == Option::Form::Value ? Json(values.text(option.name))
                                                                : Json(values.words(option.name));
  }
  return options;
}

void addTransforms(const ModelRecord& model, size_t index, Json& report) {
  for (const auto& [checkpoint, counts] : model.checkpoints)
    report["checkpoints"].push_back({{"model", index}, {"name", checkpoint}, {"operators", counts}});
  for (size_t i = 1; i < model.steps.size(); ++i) {
    const auto& [step, operators, milliseconds] = model.steps[i];
    OperatorCounts changes = operators;
    for (const auto& [type, count] : model.steps[i - 1].operators) changes[type] -= count;
    std::erase_if(changes, [](const auto& entry) { return entry.second == 0; });
    report["transforms"].push_back({{"model", index},
                                    {"checkpoint", step.checkpoint},
                                    {"description", step.description},
                                    {"passes", step.passes},
                                    {"operators_before", totalOf(model.steps[i - 1].operators)},
                                    {"operators_after", totalOf(operators)},
                                    {"changes", changes},
                                    {"ms", milliseconds}});
  }
}

void addChecks(const ModelRecord& model, size_t index, Json& report) {
  for (const auto& [output, difference, passes] : model.checks) {
    if (!difference) continue;
    report["checks"].push_back({{"model", index},
                                {"output", output},
                                {"passed", passes},
                                {"tolerance", model.tolerance},
                                {"error", difference->error},
                                {"largest_difference", difference->largestDifference},
                                {"cosine", difference->cosine},
                                {"fault", difference->fault}});
  }
}

Json describeAllocations(const Plan& plan, const MemoryPlan& memory) {
  Strings labels(plan.tensorBytes.size());
  for (const Step& step : plan.steps) {
    for (const BufferRange& range : step.writes) labels[range.index] = step.label;
  }
  for (const auto* ports : {&plan.inputs, &plan.outputs}) {
    for (const Port& port : *ports) labels[port.tensor] = port.name;
  }
  const std::vector<Span> lifetimes = findLifetimes(plan);
  Json tensors = Json::array();
  for (size_t i = 0; i < labels.size(); ++i) {
    if (memory.offsets[i] == MemoryPlan::outside || lifetimes[i].isEmpty()) continue;
    tensors.push_back({{"label", labels[i]},
                       {"offset", memory.offsets[i]},
                       {"bytes", memory.bytes[i]},
                       {"from", lifetimes[i].first},
                       {"until", lifetimes[i].last}});
  }
  return tensors;
}

void addPlan(const Bundle& bundle, size_t index, const TrialRun& run, Json& report, const MessageSink& warn) {
  const Plan& plan = bundle.plans[index];
  SizeValues sizes = chooseSizes(plan, SamplePurpose::Timing, run.sizes);
  Json shownSizes = Json::object();
  // The sizes that no input gives are those of states.
  for (const std::string& name : sizeNamesOf(plan)) shownSizes[name] = sizes.emplace(name, 1).first->second;
  try {
    const MemoryPlan memory = planMemory(plan, sizes);
    report["profiles"].push_back({{"model", index},
                                  {"run", run.timing},
                                  {"steps", describeSteps(bundle, plan, sizes, run.stepTimes)}});
    report["memory"].push_back({{"model", index},
                                {"sizes", shownSizes},
                                {"activation_bytes", memory.arenaBytes},
                                {"peak_live_bytes", memory.liveBytes},
                                {"tensors", describeAllocations(plan, memory)}});
  } catch (const Error& error) {
    warn(concat("the report has no memory plan (", error.what(), "); pin the sizes with --input_shape"));
  }
}

}  // namespace

bool isPagePath(const std::string& path) {
  const std::string extension = lowerCase(std::filesystem::path(path).extension().string());
  if (extension != ".json" && extension != ".html" && extension != ".htm")
    throw UsageError("--report: ", quote(path), " must end in .json or .html");
  return extension != ".json";
}

Json makeReport(const Request& request, const std::vector<ModelRecord>& models,
                const std::optional<Bundle>& whole, const std::vector<TrialRun>& runs,
                const MessageSink& warn) {
  const Bundle* bundle = !whole ? nullptr : runs.empty() ? &*whole : whole->variantFor(runs[0].target);
  Json report{{"schema", "kiln report"},
              {"schema_version", schemaVersion},
              {"producer", concat("kiln ", version)},
              {"passed", std::ranges::all_of(models, &ModelRecord::passesChecks)},
              {"inputs", describeInputs(request, models)},
              {"options", describeOptions(request.whole)},
              {"bundle", nullptr}};
  for (const char* key : {"models", "checkpoints", "transforms", "checks", "kernels", "memory", "profiles"})
    report[key] = Json::array();
  for (size_t i = 0; i < models.size(); ++i) {
    const ModelRecord& model = models[i];
    report["models"].push_back({{"path", model.source.path}, {"opset", model.opset}});
    if (!request.parts.empty()) report["models"].back()["options"] = describeOptions(request.parts[i]);
    addTransforms(model, i, report);
    addChecks(model, i, report);
    if (bundle) addPlan(*bundle, i, runs.empty() ? TrialRun() : runs[i], report, warn);
  }
  if (bundle) {
    const Json described = describeBundle(*bundle, {}, true);
    for (const char* key : {"target", "features", "weight_bytes", "functions"})
      report["bundle"][key] = described[key];
    report["kernels"] = described["kernels"];
  }
  return report;
}

}  // namespace kiln
