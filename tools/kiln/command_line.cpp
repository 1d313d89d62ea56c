// The command line. The only user of CLI11.
#include <filesystem>

#include <CLI/CLI.hpp>

#include "kiln/support/error.h"
#include "kiln/support/version.h"
#include "kiln/tool/commands.h"
#include "kiln/tool/console.h"

namespace kiln::tool {
namespace {

constexpr const char* examples = R"(Examples:
  kiln --input_model model.onnx --output_dir out --export_bundle --target native
  kiln run out/executable.kiln --input_dir inputs --output_dir results

Exit codes: 1 a comparison failed, 2 wrong command line, 3 bad input file, 4 device, disk or memory,
5 a fault in kiln or in a plugin.)";

void addTargetOption(CLI::App& command, std::string& target) {
  command
      .add_option("--target", target,
                  "desktop (default), mobile, portable, cpu, or native for this machine's best device")
      ->type_name("NAME");
}

void addPrecisionOptions(CLI::App& app, ConvertArguments& arguments) {
  app.add_option("--precision", arguments.precision, "fp32, fp16, int8_weight, int4_weight or fp8_weight")
      ->type_name("NAME");
  app.add_option("--fp16_skip_op_types", arguments.skippedTypes, "Operators that any --precision leaves wide")
      ->delimiter(',')
      ->type_name("A,B");
  app.add_option("--fp16_skip_op_names,--fp8_skip_op_names", arguments.skippedNames, "Nodes, likewise")
      ->delimiter(',')
      ->type_name("A,B");
  app.add_flag("--enable_avoid_overflow_patterns", arguments.avoidsOverflow, "Always on")->group("");
  app.add_flag("--check", arguments.check,
               "Compare the result with the imported model, and exit 1 if they differ");
  app.add_option("--error_budget", arguments.errorBudget,
                 "Keep as few layers wide as meet this relative error")
      ->type_name("X")
      ->check(CLI::NonNegativeNumber.description(""));
  app.add_option("--tolerance", arguments.tolerance, "The relative error that --check allows")
      ->type_name("X")
      ->check(CLI::NonNegativeNumber.description(""));
  app.add_option("--input_dir", arguments.inputDirectories,
                 "Folders of input_N for those two or --tune (default: seeded)")
      ->type_name("DIR");
  app.add_option("--expect_dir", arguments.expectDirectories, "Folders of output_N to compare with instead")
      ->type_name("DIR");
  app.add_option("--device", arguments.device, "For those, and for --target native")->type_name("N");
}

void addTuningOptions(CLI::App& app, ConvertArguments& arguments) {
  CLI::Option* tunes =
      app.add_flag("--tune", arguments.tunes, "Time schedules on the device, and keep the fastest");
  app.add_option("--tune_seconds", arguments.tuningSeconds, "When --tune stops trying kernels (default 120)")
      ->type_name("N")
      ->check(CLI::PositiveNumber.description(""))
      ->needs(tunes);
  app.add_option("--tuning_file", arguments.tuningFile,
                 "Schedules to use; --tune adds to it (default tuning.json in --output_dir)")
      ->type_name("FILE");
}

void addConvertOptions(CLI::App& app, ConvertArguments& arguments) {
  app.add_option("-i,--input_model", arguments.inputModel, "The ONNX model to convert")->type_name("FILE");
  app.add_option("--output_dir", arguments.outputDirectory,
                 "Where the outputs go; created if need be (default .)")
      ->type_name("DIR");
  app.add_option("--output_model", arguments.outputModel, "The exported model, inside --output_dir")
      ->type_name("FILE");
  app.add_flag("--export_bundle", arguments.exportBundle, "Also write executable.kiln");
  app.add_flag("--export_popef", arguments.exportPopef, "Also write the bundle as executable.popef");
  addTargetOption(app, arguments.target);
  addPrecisionOptions(app, arguments);
  addTuningOptions(app, arguments);
  app.add_option("--input_shape", arguments.inputShapes, "Pin dynamic dimensions")->type_name("NAME=1,128");
  app.add_option("--bind", arguments.bindings, "Make an input a constant")->type_name("NAME=FILE");
  app.add_option("--state", arguments.states, "Keep an output on the device as an input of the next run")
      ->type_name("IN=OUT");
  app.add_option("--passes", arguments.passes, "Passes to turn on")->delimiter(',')->type_name("A,B");
  app.add_option("--skip_passes", arguments.skippedPasses, "Passes to turn off")
      ->delimiter(',')
      ->type_name("A,B");
  app.add_option("--loss", arguments.loss, "Also output the gradients of this tensor")->type_name("NAME");
  app.add_option("--wrt", arguments.variables, "What to differentiate by (default: every real weight)")
      ->delimiter(',')
      ->type_name("A,B");
  app.add_option("--batches_per_step", arguments.batchesPerStep,
                 "Loop over a new leading axis of this extent")
      ->type_name("N");
  app.add_option("--dump_ir", arguments.dumpDirectory, "Write JSON and ONNX at each checkpoint")
      ->type_name("DIR");
  app.add_flag("--list_all_passes", arguments.listPasses, "List the passes and patterns");
  app.add_flag("--list_transforms", arguments.listTransforms, "List the transforms");
  app.add_flag("--list_operators", arguments.listOperators, "List the operators");
  app.add_option("--custom_library_so_paths", arguments.plugins, "Plugins to load")->type_name("FILE");
  app.add_option("--compiler_options", arguments.compilerOptions,
                 "Such as custom_transform_applier_settings=\"{'Fwd0': ['Name']}\"")
      ->type_name("KEY=VALUE");
}

void addModuleOptions(CLI::App& command, ModuleArguments& arguments) {
  command
      .add_option("inputs", arguments.inputs,
                  "YAML or JSON descriptions, Taichi modules, ONNX models and bundles")
      ->required()
      ->type_name("FILE");
  command
      .add_option("-o,--output", arguments.output,
                  "The bundle, inside --output_dir (default executable.kiln)")
      ->type_name("FILE");
  command.add_option("--output_dir", arguments.outputDirectory, "Created if need be (default .)")
      ->type_name("DIR");
  addTargetOption(command, arguments.target);
  command.add_option("--custom_library_so_paths", arguments.plugins, "Plugins for the models")
      ->type_name("FILE");
}

void addExecutionOptions(CLI::App& command, ExecutionArguments& arguments) {
  command.add_option("bundle", arguments.bundle, "A file written by --export_bundle")
      ->required()
      ->type_name("FILE");
  command.add_option("--model", arguments.model, "Which of the bundle's models (default: the first)")
      ->type_name("NAME");
  command.add_option("--input_dir", arguments.inputDirectory, "A folder of input_N.pb or input_N.npy")
      ->type_name("DIR");
  command.add_option("--input", arguments.inputs, "One input, as .npy or .pb")->type_name("NAME=FILE");
  command.add_option("--device", arguments.device, "An index from `kiln devices` (default 0, the best)")
      ->type_name("N");
}

void addRunOptions(CLI::App& command, RunArguments& arguments) {
  addExecutionOptions(command, arguments);
  command
      .add_option("--after", arguments.earlierDirectories,
                  "Folders of inputs to run first, for a bundle with state")
      ->type_name("DIR");
  command
      .add_option("--output_dir", arguments.outputDirectory, "Where to write output_N, in the inputs' format")
      ->type_name("DIR");
  command
      .add_option("--expect_dir", arguments.expectDirectory,
                  "Compare with its output_N, and exit 1 if they differ")
      ->type_name("DIR");
  command.add_option("--rtol", arguments.relativeTolerance, "Relative tolerance")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_option("--atol", arguments.absoluteTolerance, "Absolute tolerance")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber.description(""));
}

void addBenchOptions(CLI::App& command, BenchArguments& arguments) {
  constexpr int mostIterations = 100'000'000;
  addExecutionOptions(command, arguments);
  command.add_option("--input_shape", arguments.inputShapes, "The shapes of the seeded inputs")
      ->type_name("NAME=1,128");
  command.add_option("--iterations", arguments.iterations, "How many runs to time")
      ->capture_default_str()
      ->check(CLI::Range(1, mostIterations).description(""));
  command.add_flag("--profile", arguments.profile, "Also time each kernel");
  command.add_flag("--json", arguments.json, "Print JSON");
}

/// Reports the first word that `command` did not understand, with the nearest one that it would.
void refuseExtras(const CLI::App& command) {
  for (const CLI::App* inner : command.get_subcommands()) refuseExtras(*inner);
  const Words extras = command.remaining();
  if (extras.empty()) return;
  const std::string& word = extras[0];
  Words names;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : command.get_options()) {
      for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    }
    const std::string flag = word.substr(0, word.find('='));
    throw UsageError("there is no option ", quote(flag), ". ", suggestName(flag, names));
  }
  for (const CLI::App* inner : command.get_subcommands({})) names.push_back(inner->get_name());
  if (names.empty())
    throw UsageError("unexpected ", quote(word), "; see kiln ", command.get_name(), " --help");
  if (word.ends_with(".onnx"))
    throw UsageError("unexpected ", quote(word), "; give a model with --input_model");
  throw UsageError("there is no subcommand ", quote(word), ". ", suggestName(word, names));
}

int dispatch(int count, const char* const* words) {
  CLI::App app("Compiles ONNX models into bundles of Vulkan kernels, and runs them.", "kiln");
  app.allow_extras()->require_subcommand(0, 1)->footer(examples);
  app.get_formatter()->enable_footer_formatting(false);
  app.set_version_flag("-v,--version", concat("kiln ", version));
  ConvertArguments convertArguments;
  addConvertOptions(app, convertArguments);
  const auto addCommand = [&](const char* name, const char* description) -> CLI::App& {
    return *app.add_subcommand(name, description)->footer("");
  };

  ModuleArguments moduleArguments;
  CLI::App& module =
      addCommand("module", "Package kernels, graphs, Taichi modules and models into one bundle");
  addModuleOptions(module, moduleArguments);
  RunArguments runArguments;
  CLI::App& run = addCommand("run", "Run a bundle");
  addRunOptions(run, runArguments);
  BenchArguments benchArguments;
  CLI::App& bench = addCommand("bench", "Time a bundle");
  addBenchOptions(bench, benchArguments);
  std::string path;
  bool json = false;
  CLI::App& inspect = addCommand("inspect", "Describe a model or a bundle");
  inspect.add_option("file", path, "An ONNX model or a bundle")->required()->type_name("FILE");
  Words sizes;
  inspect.add_option("--size", sizes, "The dynamic sizes at which to plan a bundle's memory")
      ->type_name("NAME=N");
  inspect.add_flag("--json", json, "Print JSON");
  CLI::App& devices = addCommand("devices", "List the Vulkan devices and their targets");
  devices.add_flag("--json", json, "Print JSON");
  bool compileFlags = false;
  bool linkFlags = false;
  CLI::App& config = addCommand("config", "Print the flags that plugins and applications build with");
  config.add_flag("--cxxflags", compileFlags, "For compiling");
  config.add_flag("--ldflags", linkFlags, "For linking");

  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    refuseExtras(app);
    throw UsageError(error.what());
  }
  refuseExtras(app);
  if (app.get_subcommands().empty()) return convertCommand(convertArguments);
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() > 0)
      throw UsageError(option->get_name(), " is for converting, and does not go with a subcommand");
  }
  if (module) return moduleCommand(moduleArguments);
  if (run) return runCommand(runArguments);
  if (bench) return benchCommand(benchArguments);
  if (inspect) return inspectCommand(path, sizes, json);
  if (devices) return devicesCommand(json);
  return configCommand(compileFlags, linkFlags);
}

int fail(ErrorKind kind, const std::string& message) {
  logError(message);
  return static_cast<int>(kind);
}

}  // namespace

int runCommandLine(int count, const char* const* words) {
  try {
    return dispatch(count, words);
  } catch (const Error& error) {
    return fail(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    return fail(ErrorKind::Resource, "out of memory");
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(ErrorKind::Resource, error.what());
  } catch (const std::exception& error) {
    return fail(ErrorKind::Internal, concat("a fault in kiln: ", error.what()));
  }
}

}  // namespace kiln::tool
