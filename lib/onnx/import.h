#pragma once

#include <memory>

#include "kiln/ir/ir.h"
#include "lib/onnx/preprocess.h"

namespace kiln {

/// One entry of `--input_shape`: a fixed extent, a name for a dynamic one, or nothing to leave it as it is.
using ExtentChoice = std::variant<std::monostate, int64_t, std::string>;

struct ImportOptions {
  std::map<std::string, std::vector<ExtentChoice>> inputShapes;
  /// What to schedule dynamic dimensions for, by their names.
  SizeValues typicalSizes;
  /// Inputs that become weights.
  std::map<std::string, Array> boundInputs;
  /// An initializer that is also an input becomes a plain weight.
  bool freezeDefaults = false;
  /// The extent of every input that is dynamic on `batchAxis`.
  std::optional<int64_t> batchSize;
  int64_t batchAxis = 0;
  Strings addedOutputs;
  Strings removedOutputs;
  ModelRules rules;
  /// A model of an opset that is newer than kiln knows is read as if it had the newest one.
  bool allowsNewerOpset = false;
  /// Whether a Squeeze that names no axes may drop a dynamic dimension, which adds an If to the graph. If
  /// not, a run in which that dimension is 1 is an error.
  bool variesRanks = true;
  /// Whether all the axes that share a dim_param must be equal. If not, only those that the model ties
  /// together.
  bool bindsNames = false;
  /// The inputs that are kept on the device. Their caches are spelled so that they can be updated in place.
  Strings stateInputs;
  /// The outputs of which only the last position is wanted.
  Strings lastPositions;
  /// The inputs that take a picture.
  std::map<std::string, Preprocessing> pictures;
};

/// An ONNX model in a file, or in memory.
struct ModelSource {
  /// If `bytes` is set, the path only names the model in messages and locates its external data. A path
  /// without a folder then allows no external data.
  std::string path;
  std::optional<Buffer> bytes{};

  Buffer read() const { return bytes ? *bytes : Buffer::ofFile(path); }
};

struct ImportedModel {
  std::unique_ptr<Ir> ir;
  /// What the file says of the model, as `Bundle::properties` has it.
  std::map<std::string, std::string> properties;
};

/// Reads a model, brings it to the canonical opset and infers every shape. Throws InputError, listing all
/// that is unsupported, or UsageError if the options do not fit the model.
ImportedModel importModel(const ModelSource& source, const ImportOptions& options = {});

/// Sorted. Those of other domains are written "domain.Type".
Strings importableOperators();

/// A model as its file declares it, whether or not kiln can convert it.
struct ModelOutline {
  struct Port {
    std::string name;
    std::string type;
    std::vector<ExtentChoice> shape;
    bool hasDefault = false;
  };
  int64_t opset = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, int64_t> operatorCounts;
  int64_t weightElements = 0;
};

ModelOutline outlineModel(const ModelSource& source);

}  // namespace kiln
