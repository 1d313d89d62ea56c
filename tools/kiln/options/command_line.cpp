// This is the only user of CLI11.
#include "tools/kiln/options/command_line.h"

#include <csignal>
#include <span>

#include <CLI/CLI.hpp>

#include "kiln/support/error.h"
#include "kiln/support/version.h"
#include "lib/compiler/job.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"
#include "tools/kiln/options/help.h"

namespace kiln::tool {
namespace {

using TypedWords = std::map<std::string, Words>;

Words flagsOf(const CLI::App& command) {
  Words flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

void addConvertOptions(CLI::App& app, TypedWords& typed) {
  for (const Option& option : optionTable()) {
    std::string flags = flagFor(option.name);
    for (const std::string& alias : option.aliases) flags += ',' + flagFor(alias);
    Words& words = typed[option.name];
    const auto take = [&words](const std::string& word) { words.push_back(word); };
    if (option.form == Option::Form::Switch) {
      app.add_flag(flags)->each(take);
    } else if (option.form == Option::Form::Value) {
      app.add_option_function<std::string>(flags, take);
    } else {
      app.add_option(flags, words);
    }
  }
}

/// Returns the words in the reverse order that CLI11 takes, rewriting those that it would misread.
Words wordsForParser(int count, const char* const* words) {
  Words result;
  const Option* option = nullptr;
  const auto follows = [&](Option::Form form) { return option && option->form == form; };
  for (const std::string word : std::span(words, count).subspan(1)) {
    const bool isFlag = word.starts_with("--");
    if (isFlag) option = findOption(word.substr(2, word.find('=') - 2));
    if (isFlag && word.find('=') == word.size() - 1 && !follows(Option::Form::Switch)) {
      // CLI11 would take the next word as the value.
      result.insert(result.end(), {word.substr(0, word.size() - 1), ""});
    } else if (follows(Option::Form::Switch) && (lowerCase(word) == "true" || lowerCase(word) == "false")) {
      result.push_back(concat(flagFor(option->name), '=', word));
    } else {
      // CLI11 would split a word in brackets at its commas, even in the middle of an assignment.
      const bool isBracketed =
          follows(Option::Form::Assignments) && word.starts_with('[') && word.ends_with(']');
      result.push_back(isBracketed ? word + ' ' : word);
    }
  }
  return {result.rbegin(), result.rend()};
}

OptionValues valuesOf(const TypedWords& typed) {
  OptionValues values;
  for (const auto& [name, words] : typed) {
    if (!words.empty()) values.set(*findOption(name), words);
  }
  return values;
}

std::vector<Subcommand> subcommandsOf(const CLI::App& app) {
  std::vector<Subcommand> subcommands;
  for (const CLI::App* command : app.get_subcommands({}))
    subcommands.push_back({command->get_name(), command->get_description(), flagsOf(*command)});
  return subcommands;
}

template <typename Value>
CLI::Option* addOption(CLI::App& command, const char* flags, const char* placeholder, Value& value,
                       const std::string& meaning) {
  return command.add_option(flags, value, meaning)->type_name(placeholder);
}

void addModuleOptions(CLI::App& command, ModuleArguments& arguments) {
  addOption(command, "inputs", "FILE", arguments.options.inputs,
            "YAML or JSON descriptions, Taichi modules, ONNX models and bundles")
      ->required();
  addOption(command, "-o,--output", "FILE", arguments.options.output,
            "The bundle, inside --output_dir (default executable.kiln)");
  addOption(command, "--output_dir", "DIR", arguments.outputDirectory, "Created if need be (default .)");
  addOption(command, "--target", "A,B", arguments.targets, findOption("target")->meaning);
  addOption(command, "--custom_library_so_paths", "FILE", arguments.options.plugins,
            "Plugins for the models");
}

void addExecutionOptions(CLI::App& command, ExecutionArguments& arguments) {
  addOption(command, "bundle", "FILE", arguments.bundle, "A file written by --export_bundle")->required();
  addOption(command, "--function,--model", "NAME", arguments.function,
            "Which model, kernel or graph (default: the first model)");
  addOption(command, "--input_dir", "DIR", arguments.inputDirectory, "A folder of input_N files");
  addOption(command, "--input", "NAME=FILE", arguments.inputs,
            "One input, as .npy, .pb, PNG, JPEG or WAV, or a kernel's numbers. A .npz file, or the only "
            "input, needs no name");
  addOption(command, "--device", "N", arguments.device, "An index from `kiln devices` (default 0, the best)");
}

void addRunOptions(CLI::App& command, RunArguments& arguments) {
  addExecutionOptions(command, arguments);
  addOption(command, "--after", "DIR", arguments.earlierDirectories,
            "Folders of inputs to run first, for a bundle with state");
  addOption(command, "--output_dir", "DIR", arguments.outputDirectory,
            "Where to write output_N, in the inputs' format");
  addOption(command, "--expect_dir", "DIR", arguments.expectDirectory,
            "Compare with its output_N, and exit 1 if they differ");
  addOption(command, "--labels", "NAME", arguments.labels,
            "Print the best classes, by the labels in this blob or metadata of the bundle");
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
  addOption(command, "--input_shape", "NAME=1,128", arguments.inputShapes, "The shapes of the seeded inputs");
  command.add_option("--iterations", arguments.iterations, "How many runs to time")
      ->capture_default_str()
      ->check(CLI::Range(1, mostIterations).description(""));
  command.add_flag("--profile", arguments.profile, "Also time each kernel");
  command.add_flag("--json", arguments.json, "Print JSON");
}

void addSelftestOptions(CLI::App& command, SelftestOptions& options) {
  addOption(command, "--device", "N", options.device, findOption("device")->meaning);
  addOption(command, "--target", "NAME", options.targets,
            "Only these targets (default: all that the device runs)")
      ->take_all();
  command.add_flag("--all_candidates", options.runsAllCandidates, "Run every tile size of each schedule");
}

/// Reports the first word that `command` did not understand, with the nearest one that it would.
void refuseExtras(const CLI::App& command) {
  for (const CLI::App* inner : command.get_subcommands()) refuseExtras(*inner);
  const Words extras = command.remaining();
  if (extras.empty()) return;
  if (std::ranges::count(extras, "tf2onnx") > 0)
    throw UsageError(
        "tf2onnx is not supported: run `python -m tf2onnx.convert` first, and give kiln its result");
  const std::string& word = extras[0];
  if (word.starts_with('-')) {
    const std::string flag = word.substr(0, word.find('='));
    throw UsageError("there is no option ", quote(flag), ". ", suggestName(flag, flagsOf(command)));
  }
  Words names;
  for (const CLI::App* inner : command.get_subcommands({})) names.push_back(inner->get_name());
  if (names.empty())
    throw UsageError("unexpected ", quote(word), "; see kiln ", command.get_name(), " --help");
  if (word.ends_with(".onnx"))
    throw UsageError("unexpected ", quote(word), "; give a model with --input_model");
  throw UsageError("there is no subcommand ", quote(word), ". ", suggestName(word, names));
}

int dispatch(int count, const char* const* words) {
  CLI::App app("", "kiln");
  app.allow_extras()->require_subcommand(0, 1)->set_help_flag();
  app.option_defaults()->take_last();
  app.set_version_flag("-v,--version", concat("kiln ", version));
  const CLI::Option* help = app.add_flag("-h,--help");
  const CLI::Option* allHelp = app.add_flag("--help_all");
  const CLI::Option* page = app.add_flag("--help_markdown");
  std::string shell;
  const CLI::Option* completion = app.add_option("--print_completion", shell);
  TypedWords typed;
  addConvertOptions(app, typed);
  const auto addCommand = [&](const char* name, const char* description) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, description);
    command.set_help_flag("-h,--help", "Print this help");
    return command;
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
  addOption(inspect, "file", "FILE", path, "An ONNX model or a bundle")->required();
  Words sizes;
  addOption(inspect, "--size", "NAME=N", sizes, "The dynamic sizes at which to plan a bundle's memory");
  inspect.add_flag("--json", json, "Print JSON");
  CLI::App& devices = addCommand("devices", "List the devices and their targets");
  devices.add_flag("--json", json, "Print JSON");
  SelftestOptions selftestOptions;
  CLI::App& selftest = addCommand("selftest", "Check a device's answers against the host's");
  addSelftestOptions(selftest, selftestOptions);
  selftest.add_flag("--json", json, "Print JSON");
  bool compileFlags = false;
  bool linkFlags = false;
  CLI::App& config = addCommand("config", "Print the flags that plugins and applications build with");
  config.add_flag("--cxxflags", compileFlags, "For compiling");
  config.add_flag("--ldflags", linkFlags, "For linking");

  try {
    app.parse(wordsForParser(count, words));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    refuseExtras(app);
    const std::string message = error.what();
    if (!message.ends_with(" missing")) throw UsageError(message);
    throw UsageError(message.substr(0, message.find(':')), " needs a value; see --help");
  }
  if (*help || *allHelp || *page || *completion) {
    const std::vector<Subcommand> subcommands = subcommandsOf(app);
    printText(*page         ? optionsPage()
              : *completion ? completionScript(shell, subcommands)
                            : helpText(subcommands, static_cast<bool>(*allHelp)));
    return 0;
  }
  refuseExtras(app);
  if (app.get_subcommands().empty()) return convertCommand(valuesOf(typed));
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() > 0)
      throw UsageError(option->get_name(), " is for converting, and does not go with a subcommand");
  }
  if (module) return moduleCommand(moduleArguments);
  if (run) return runCommand(runArguments);
  if (bench) return benchCommand(benchArguments);
  if (inspect) return inspectCommand(path, sizes, json);
  if (devices) return devicesCommand(json);
  if (selftest) return selftestCommand(selftestOptions, json);
  return configCommand(compileFlags, linkFlags);
}

}  // namespace

int runCommandLine(int count, const char* const* words) {
  // A limit on the size of files is then a failed write, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    setLoggingLevel("INFO");
    return dispatch(count, words);
  } catch (...) {
    const Error error = currentError();
    logError(error.what());
    return static_cast<int>(error.kind());
  }
}

}  // namespace kiln::tool
