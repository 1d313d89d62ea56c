// The typed options of the compiler.
#pragma once

#include <array>

#include "kiln/ir/transform.h"
#include "lib/onnx/import.h"
#include "lib/tune/tuner.h"
#include "transforms/passes.h"

namespace kiln {

enum class Checkpoint : uint8_t { Fwd0, Fwd1, Bwd0, Prealias, MainLoops, Final };
inline constexpr std::array checkpointNames{"Fwd0", "Fwd1", "Bwd0", "Prealias", "MainLoops", "Final"};
inline const char* nameOf(Checkpoint checkpoint) {
  return checkpointNames.at(static_cast<size_t>(checkpoint));
}

struct TransformCall {
  std::string name;
  Arguments arguments;
};

/// What `compile` makes of a model.
struct CompileOptions {
  bool makesBundle = true;
  bool makesExport = true;
  std::string exportPath = "model.onnx";  ///< An export of over 2 GB names its external data after this.
  bool keepsRecord = false;               ///< Recording each step costs time.
  std::string dumpDirectory;              ///< If it is set, the graph is written there at each checkpoint.

  ImportOptions import;
  std::vector<StatePair> states;
  SizeValues
      largestSizes;  ///< The bundle refuses a run in which a dimension of one of these names is larger.

  /// The transforms to run at each checkpoint, in order.
  std::map<Checkpoint, std::vector<TransformCall>> transforms;
  PassSwitches passes;
  std::string loss;
  Strings variables;  ///< The loss is differentiated with respect to these.
  PrecisionOptions precision;
  bool hasConstantWeights = true;
  int64_t batchesPerStep = 1;
  bool outlines = false;
  double outlineThreshold = 1;

  Strings targets{"desktop"};
  size_t device = 0;  ///< Checks, tuning and the target "native" use it.
  bool hasHalfPartials = false;
  bool usesWinograd = true;
  bool keepsSources = false;
  std::map<std::string, std::string> blobs;  ///< Each is text, or @ and a path.
  std::optional<bool> cachesKernels;         ///< By default, kernels are cached only if `cachePath` is set.
  std::optional<std::string> cachePath;

  CheckOptions check;
  TuningOptions tuning;
};

/// Adds what a `Job` needs: where the model is, and which files to write.
struct JobOptions : CompileOptions {
  ModelSource model;
  bool writesExport = false;
  Strings bundlePaths;
  bool serialisesIr = false;
  std::string irPath;
  std::optional<bool> showsProgress;
  bool wantsFusion = false;
};

// These throw UsageError.
Strings parseTargets(const std::string& text);
Precision parsePrecision(const std::string& text);
/// Parses `name=1,3,224,224` words. A dimension may also be a name, or -1 or ? to leave it unchanged.
std::map<std::string, std::vector<ExtentChoice>> parseInputShapes(const Strings& words);

}  // namespace kiln
