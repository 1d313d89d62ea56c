// What a conversion is asked to do, and the parsers of the flags that say so. All throw UsageError.
#pragma once

#include <array>

#include "kiln/onnx/import.h"

namespace kiln {

enum class Checkpoint : uint8_t { Fwd0, Fwd1, Bwd0, Prealias, MainLoops, Final };
inline constexpr std::array checkpointNames{"Fwd0", "Fwd1", "Bwd0", "Prealias", "MainLoops", "Final"};

struct CompilerOptions {
  /// The transforms to run at each checkpoint, in order.
  std::map<Checkpoint, Strings> transforms;
  bool keepGlsl = false;
  bool serialiseIr = false;
  std::string serialisedIrPath;
};

struct ConvertOptions {
  std::string inputModel;
  std::string outputDirectory = ".";
  std::string outputModel;
  bool exportBundle = false;
  bool exportPopef = false;
  std::string target = "desktop";
  Strings plugins;
  ImportOptions import;
  CompilerOptions compiler;
};

/// `key=value` words. A value that the shell has split at spaces inside brackets is put together again.
CompilerOptions parseCompilerOptions(const Strings& words);
/// `name=1,3,224,224` words. An extent may also be -1 or ?, to leave it as it is, or a name.
std::map<std::string, std::vector<ExtentChoice>> parseInputShapes(const Strings& words);
/// Splits `NAME=FILE` at the first `=`, for the message of `flag`.
std::pair<std::string, std::string> parseAssignment(const std::string& word, const std::string& flag);

}  // namespace kiln
