// What a conversion is asked to do, and the parsers of the flags that say so. All throw UsageError.
#pragma once

#include <array>
#include <functional>

#include "kiln/ir/transform.h"
#include "lib/lower/state.h"
#include "lib/onnx/import.h"
#include "transforms/passes.h"
#include "transforms/precision/precision.h"

namespace kiln {

/// Takes a line for the user.
using Report = std::function<void(const std::string&)>;

enum class Checkpoint : uint8_t { Fwd0, Fwd1, Bwd0, Prealias, MainLoops, Final };
inline constexpr std::array checkpointNames{"Fwd0", "Fwd1", "Bwd0", "Prealias", "MainLoops", "Final"};
inline const char* nameOf(Checkpoint checkpoint) {
  return checkpointNames.at(static_cast<size_t>(checkpoint));
}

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
  bool hasConstantWeights = true;
  std::map<std::string, std::string> blobs;  ///< text, or @ and a path
  bool showsProgress = true;
  bool wantsFusion = false;
  bool cachesKernels = true;
  std::optional<std::string> cachePath;

  /// As `chooseShaderCache` takes it.
  std::optional<std::string> cacheFolder() const { return cachesKernels ? cachePath : ""; }
};

/// Where a check computes its reference. By default that is the host, for as many samples as it has time for.
enum class CheckPlace : uint8_t { Default, Host, Device };

struct CheckOptions {
  bool isOn = false;
  Strings inputDirectories;
  Strings expectDirectories;  ///< none, or one for each of those
  std::optional<double> tolerance;
  std::optional<double> budget;
  CheckPlace place = CheckPlace::Default;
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
  bool keepsBundle = false;  ///< for the caller, whether or not it is written
  bool keepsRecord = false;  ///< of each step, which costs time
  std::string dumpDirectory;
  std::vector<StatePair> states;
  ImportOptions import;
  CompilerOptions compiler;
  CheckOptions check;
  TuningOptions tuning;

  bool needsBundle() const { return exportBundle || exportPopef || keepsBundle; }
};

Precision parsePrecision(const std::string& text);

/// `name=1,3,224,224` words. An extent may also be -1 or ?, to leave it as it is, or a name.
std::map<std::string, std::vector<ExtentChoice>> parseInputShapes(const Strings& words);

}  // namespace kiln
