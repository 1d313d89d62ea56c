// Tensors named on the command line, and folders of them in the layout of ONNX's test data.
#pragma once

#include "kiln/tool/commands.h"
#include "kiln/tool/runner.h"

namespace kiln::tool {

struct TensorSet {
  NamedArrays arrays;
  bool isNpy = false;  ///< the format of the files, or of the last one if they differ
};

/// Reads `<role>_N.pb` and `<role>_N.npy`. A file stands for the tensor that it names, or else for
/// `names[N]`.
TensorSet readTensorFolder(const std::string& folder, const std::string& role, const Words& names);

/// `--input_dir`, overridden by each `--input`.
TensorSet readInputs(const ExecutionArguments& arguments, const Words& names);

}  // namespace kiln::tool
