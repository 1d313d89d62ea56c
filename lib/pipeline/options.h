// What a conversion is asked to do, and the parsers of the flags that say so. All throw UsageError.
#pragma once

#include <array>

#include "kiln/ir/transform.h"
#include "kiln/lower/lower.h"
#include "kiln/onnx/import.h"
#include "kiln/transforms/passes.h"
#include "kiln/transforms/precision.h"

namespace kiln {

enum class Checkpoint : uint8_t { Fwd0, Fwd1, Bwd0, Prealias, MainLoops, Final };
inline constexpr std::array checkpointNames{"Fwd0", "Fwd1", "Bwd0", "Prealias", "MainLoops", "Final"};

struct TransformCall {
  std::string name;
  Arguments arguments;
};

struct CompilerOptions {
  /// The transforms to run at each checkpoint, in order.
  std::map<Checkpoint, std::vector<TransformCall>> transforms;
  PassSwitches passes;
  std::string loss;
  Strings variables;  ///< what the loss is differentiated by
  PrecisionOptions precision;
  bool hasHalfPartials = false;
  bool usesWinograd = true;
  int64_t batchesPerStep = 1;
  bool outlines = false;
  double outlineThreshold = 1;
  bool keepGlsl = false;
  bool serialiseIr = false;
  std::string serialisedIrPath;
  bool cachesKernels = true;
  std::optional<std::string> cachePath;

  /// As `chooseShaderCache` takes it.
  std::optional<std::string> cacheFolder() const { return cachesKernels ? cachePath : ""; }
};

struct CheckOptions {
  bool isOn = false;
  Strings inputDirectories;
  Strings expectDirectories;  ///< none, or one for each of those
  std::optional<double> tolerance;
  std::optional<double> budget;
};

struct TuningOptions {
  bool isOn = false;
  std::string file;  ///< is read, and with `isOn` need not exist and is written too
  double seconds = 0;
};

struct ConvertOptions {
  std::string inputModel;
  std::string outputDirectory = ".";
  std::string outputModel;
  bool exportBundle = false;
  bool exportPopef = false;
  std::string target = "desktop";
  Strings plugins;
  std::string dumpDirectory;
  std::vector<StatePair> states;
  ImportOptions import;
  CompilerOptions compiler;
  CheckOptions check;
  TuningOptions tuning;
};

/// `key=value` words. A value that the shell has split at spaces inside brackets is put together again.
CompilerOptions parseCompilerOptions(const Strings& words);
int64_t parseBatchesPerStep(const std::string& text);
Precision parsePrecision(const std::string& text);

/// `name=1,3,224,224` words. An extent may also be -1 or ?, to leave it as it is, or a name.
std::map<std::string, std::vector<ExtentChoice>> parseInputShapes(const Strings& words);
/// Splits `NAME=FILE` at the first `=`, for the message of `flag`.
std::pair<std::string, std::string> parseAssignment(const std::string& word, const std::string& flag);

}  // namespace kiln
