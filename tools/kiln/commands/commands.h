// The arguments and the function of each subcommand. Each function returns the exit code, or throws Error.
#pragma once

#include "lib/config/option_values.h"
#include "lib/module/package.h"
#include "lib/selftest/selftest.h"
#include "lib/verify/samples.h"

namespace kiln::tool {

struct ModuleArguments {
  module::PackageOptions options;
  std::string outputDirectory = ".";
  std::string targets = "desktop";
};

/// What `run` and `bench` share.
struct ExecutionArguments {
  std::string bundle;
  std::string function;
  size_t device = 0;
  std::string inputDirectory;
  Words inputs;
};

/// Reads the tensors of --input_dir, and then those of --input, which override them.
TensorSet readInputs(const ExecutionArguments& arguments, const Signature& signature);

struct RunArguments : ExecutionArguments {
  Words earlierDirectories;
  std::string outputDirectory;
  std::string expectDirectory;
  std::string labels;
  double relativeTolerance = 1e-3;
  double absoluteTolerance = 1e-5;
};

struct BenchArguments : ExecutionArguments {
  Words inputShapes;
  int iterations = 20;
  bool profile = false;
  bool json = false;
};

int convertCommand(const OptionValues& flags);
int moduleCommand(const ModuleArguments& arguments);
int runCommand(const RunArguments& arguments);
int benchCommand(const BenchArguments& arguments);
int inspectCommand(const std::string& path, const Words& sizes, bool json);
int devicesCommand(bool json);
int selftestCommand(const SelftestOptions& options, bool json);
int configCommand(bool compileFlags, bool linkFlags);

}  // namespace kiln::tool
