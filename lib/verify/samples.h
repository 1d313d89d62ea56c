// Tensors to run a model on: from folders in the layout of ONNX's test data, or seeded.
#pragma once

#include "kiln/support/array.h"
#include "lib/bundle/bundle.h"

namespace kiln {

using NamedArrays = std::map<std::string, Array>;

struct TensorSet {
  NamedArrays arrays;
  bool isNpy = false;  ///< If the files have different formats, the last one decides.
};

std::vector<std::string> namesOf(const std::vector<Port>& ports);

/// Reads `<role>_N.pb` and `<role>_N.npy`. A file stands for the tensor that it names, or else for
/// `names[N]`.
TensorSet readTensorFolder(const std::string& folder, const std::string& role,
                           const std::vector<std::string>& names);
/// Throws InputError if the folder has none.
NamedArrays readExpectedOutputs(const std::string& folder, const std::vector<std::string>& names);

/// Adds the inputs that are missing and have no default, with the same values every time. Floats are from -1
/// to 1. Integers are below the input's entry in `limits`, and otherwise 0 or 1, which suits indices, token
/// ids and masks alike.
void addSeededInputs(const Plan& plan, const SizeValues& sizes, NamedArrays& inputs,
                     const std::map<std::string, int64_t>& limits = {});

}  // namespace kiln
