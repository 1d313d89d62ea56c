// What each subcommand is asked, and the function that does it. Each returns the exit code, or throws Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kiln::tool {

using Words = std::vector<std::string>;

class OptionValues;

struct ModuleArguments {
  Words inputs;
  std::string outputDirectory = ".";
  std::string output = "executable.kiln";
  std::string target = "desktop";
  Words plugins;
};

/// What `run` and `bench` share.
struct ExecutionArguments {
  std::string bundle;
  std::string model;
  size_t device = 0;
  std::string inputDirectory;
  Words inputs;
};

struct RunArguments : ExecutionArguments {
  Words earlierDirectories;
  std::string outputDirectory;
  std::string expectDirectory;
  double relativeTolerance = 1e-3;
  double absoluteTolerance = 1e-5;
};

struct BenchArguments : ExecutionArguments {
  Words inputShapes;
  int iterations = 20;
  bool profile = false;
  bool json = false;
};

/// Parses, dispatches, and turns a failure into a message and an exit code.
int runCommandLine(int count, const char* const* words);

int convertCommand(const OptionValues& flags);
int moduleCommand(const ModuleArguments& arguments);
int runCommand(const RunArguments& arguments);
int benchCommand(const BenchArguments& arguments);
int inspectCommand(const std::string& path, const Words& sizes, bool json);
int devicesCommand(bool json);
int configCommand(bool compileFlags, bool linkFlags);

}  // namespace kiln::tool
