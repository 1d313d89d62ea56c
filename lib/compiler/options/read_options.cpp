#include "lib/compiler/options/read_options.h"

#include <filesystem>

#include "lib/compiler/options/compiler_options.h"
#include "lib/compiler/options/poprt_passes.h"
#include "lib/compiler/options/preprocessing.h"
#include "lib/config/assignments.h"
#include "lib/onnx/opsets/older_opsets.h"
#include "lib/onnx/tensor_file.h"
#include "lib/support/error_context.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

std::string modelIn(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return path;
  Strings models;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (lowerCase(entry.path().extension().string()) == ".onnx") models.push_back(entry.path());
  }
  if (models.size() == 1) return models[0];
  throw InputError("--input_model: the folder ", quote(path), " has ", models.size(),
                   " .onnx files; name one");
}

/// Alone, the option also gives the layers that are not quantised yet the matching format.
void chooseActivations(const OptionValues& values, PrecisionOptions& options) {
  if (!values.has("activations")) return;
  const std::string name = lowerCase(values.text("activations"));
  if (name != "fp16" && name != "int8")
    throw UsageError("--activations: expected fp16 or int8, not ", quote(values.text("activations")));
  options.activations = name == "fp16" ? ElementType::Float16 : ElementType::Int8;
  if (options.format == Precision::Own)
    options.format = name == "fp16" ? Precision::Float16 : Precision::Int8Weight;
  if (options.format == Precision::Float32 || (options.format == Precision::Float16 && name == "int8"))
    throw UsageError("--activations ", name, " contradicts --precision ", options.format, "; leave one out");
}

/// Some of PopRT's passes stand for options, which are added to `values`.
JobOptions compilerOptionsFrom(OptionValues& values, Strings& ignored) {
  Strings words = translateSessionOptions(values.words("popart_options"), ignored);
  std::ranges::copy(values.words("compiler_options"), std::back_inserter(words));
  JobOptions options = parseCompilerOptions(words, ignored);
  for (const char* name : {"merge_if_with_same_cond", periodicFolding}) {
    if (values.has(name)) options.passes[name] = true;
  }
  for (const std::string& name : values.words("passes")) options.passes[name] = true;
  for (const std::string& name : values.words("skip_passes")) options.passes[name] = false;
  options.passes.erase("");
  takePopRtPasses(options.passes, values, ignored);
  options.batchesPerStep =
      values.wholeNumber("batches_per_step", 1, Expr::largestSize - 1).value_or(options.batchesPerStep);
  options.loss = values.text("loss");
  options.variables = values.words("wrt");
  options.precision.format = parsePrecision(values.text("precision"));
  chooseActivations(values, options.precision);
  options.precision.skippedTypes = values.words("fp16_skip_op_types");
  options.precision.skippedNames = values.words("fp16_skip_op_names");
  if (values.has("disable_compilation_progress_bar")) options.showsProgress = false;
  return options;
}

SizeValues sizesFrom(const OptionValues& values, const std::string& option) {
  SizeValues sizes;
  for (const std::string& word : values.words(option)) {
    const auto [name, text] = parseAssignment(word, flagFor(option));
    sizes[name] = wholeNumberIn(text).value_or(0);
    if (sizes[name] < 1 || sizes[name] > Expr::largestSize)
      throw UsageError(flagFor(option), ": expected a whole number from 1 to ", Expr::largestSize, " in ",
                       quote(word));
  }
  return sizes;
}

ImportOptions importOptionsFrom(const OptionValues& values) {
  ImportOptions options;
  options.inputShapes = parseInputShapes(values.words("input_shape"));
  options.lastPositions = values.words("last_position");
  options.typicalSizes = sizesFrom(values, "typical_size");
  for (const std::string& word : values.words("bind")) {
    const auto [name, path] = parseAssignment(word, "--bind");
    options.boundInputs.insert_or_assign(name, readTensorFile(path).data);
  }
  for (const std::string& word : values.words("preprocess")) {
    const auto [name, text] = parseAssignment(word, "--preprocess");
    options.pictures[name] = withContext("--preprocess", [&] { return parsePreprocessing(text); });
  }
  constexpr auto rank = static_cast<int64_t>(highestRank);
  options.batchSize = values.wholeNumber("batch_size", 1, Expr::largestSize);
  options.batchAxis = values.wholeNumber("batch_axis", -rank, rank - 1).value_or(0);
  if (values.has("batch_axis") && !options.batchSize) throw UsageError("--batch_axis needs --batch_size");
  options.allowsNewerOpset = values.has("allow_newer_opset");
  options.addedOutputs = values.words("checkpoints");
  options.removedOutputs = values.words("remove_outputs");
  options.rules.opset = values.wholeNumber("convert_version", oldestChosenOpset, canonicalOpset);
  if (const auto bytes = values.wholeNumber("max_tensor_size", -1); bytes >= 0)
    options.rules.foldedBytes = bytes;
  return options;
}

CheckPlace checkPlaceFrom(const OptionValues& values) {
  if (!values.has("check_on")) return CheckPlace::Default;
  const std::string place = lowerCase(values.text("check_on"));
  if (place != "host" && place != "device")
    throw UsageError("--check_on: expected host or device, not ", quote(values.text("check_on")));
  return place == "host" ? CheckPlace::Host : CheckPlace::Device;
}

TuningOptions tuningOptionsFrom(const OptionValues& values, const std::string& defaultFile) {
  const bool isOn = values.has("tune");
  if (values.has("tune_seconds") && !isOn) throw UsageError("--tune_seconds needs --tune");
  const double seconds = values.amount("tune_seconds").value_or(TuningOptions().seconds);
  if (seconds == 0) throw UsageError("--tune_seconds: expected a number above 0");
  return {isOn, values.text("tuning_file", isOn ? defaultFile : ""), seconds};
}

}  // namespace

void refuseUnsupported(const OptionValues& values) {
  Strings refusals;
  if (lowerCase(trim(values.text("precision"))) == "fp8")
    refusals.emplace_back(
        "--precision fp8 is not supported: kiln keeps activations in higher precision; use fp8_weight");
  for (const Option& option : optionTable()) {
    if (option.support != Support::Refused || !values.has(option.name) ||
        lowerCase(values.text(option.name)) == option.harmlessValue)
      continue;
    refusals.push_back(concat(flagFor(option.name),
                              option.harmlessValue.empty() ? "" : ' ' + values.text(option.name),
                              option.aliases.empty() ? "" : concat(" (or ", flagFor(option.aliases[0]), ')'),
                              " is not supported: ", option.meaning));
  }
  if (!refusals.empty()) throw UsageError(join(refusals, "\n  "));
}

JobOptions readOptions(OptionValues values, const std::optional<ModelSource>& model, bool writesByDefault,
                       Strings& ignored) {
  for (const Option& option : optionTable()) {
    if (option.support == Support::NoEffect && values.has(option.name))
      ignored.push_back(flagFor(option.name));
  }
  JobOptions options = compilerOptionsFrom(values, ignored);
  options.import = importOptionsFrom(values);
  options.largestSizes = sizesFrom(values, "max_size");
  options.import.freezeDefaults = options.passes["remove_initializer_from_input"];
  options.import.bindsNames = !options.loss.empty();  // A gradient must know what is broadcast.
  options.import.variesRanks = options.loss.empty();  // A gradient cannot pass through an If.
  options.model = model ? *model : ModelSource{modelIn(values.text("input_model"))};
  if (values.has("target")) options.targets = parseTargets(values.text("target"));
  options.device = values.wholeNumber("device", 0).value_or(0);
  options.keepsRecord = values.has("report") || lowerCase(values.text("logging_level")) == "debug";
  options.dumpDirectory = values.text("dump_ir");
  for (const std::string& word : values.words("state")) {
    const auto [input, output] =
        lowerCase(word) == "auto" ? std::pair(word, std::string()) : parseAssignment(word, "--state");
    options.states.push_back({input, output});
  }
  options.check = {values.has("check") || values.has("error_budget"),
                   values.words("input_dir"),
                   values.words("expect_dir"),
                   values.amount("tolerance"),
                   values.amount("error_budget"),
                   checkPlaceFrom(values)};
  const fs::path folder = values.text("output_dir", ".");
  const bool usesFolder = writesByDefault || values.has("output_dir");
  options.tuning = tuningOptionsFrom(values, usesFolder ? folder / "tuning.json" : "");
  const std::string name = options.model.bytes ? "model.onnx" : fs::path(options.model.path).filename();
  const std::string exportName = values.text("output_model");
  options.exportPath = folder / (exportName.empty() ? name + ".optimized.onnx" : exportName);
  options.makesExport = !values.has("no_export_model");
  if (!options.makesExport && !exportName.empty())
    throw UsageError("--no_export_model contradicts --output_model ", exportName, "; leave one out");
  options.writesExport = options.makesExport && (usesFolder || !exportName.empty());
  if (values.has("export_bundle") || (usesFolder && !options.makesExport && !values.has("export_popef")))
    options.bundlePaths.push_back(folder / "executable.kiln");
  if (values.has("export_popef")) options.bundlePaths.push_back(folder / "executable.popef");
  options.makesBundle = !writesByDefault || !options.bundlePaths.empty() || values.has("run");
  if (options.irPath.empty()) options.irPath = folder / "ir.json";
  if (writesByDefault) options.cachesKernels = options.cachesKernels.value_or(true);
  return options;
}

}  // namespace kiln
