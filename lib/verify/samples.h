// Tensors to run a model on: from files, from folders in the layout of ONNX's test data, or seeded.
#pragma once

#include "kiln/support/array.h"
#include "lib/bundle/bundle.h"
#include "lib/support/listener.h"

namespace kiln {

using NamedArrays = std::map<std::string, Array>;

struct TensorSet {
  NamedArrays arrays;
  bool isNpy = false;  ///< If the files have different formats, the last one decides.
};

template <typename Named>
std::vector<std::string> namesOf(const std::vector<Named>& items) {
  std::vector<std::string> names;
  for (const Named& item : items) names.push_back(item.name);
  return names;
}

using Parameters = std::vector<Parameter>;

/// Reads a .npy, .pb, PNG, JPEG or WAV file, or a .npz file that has this input or only one array.
Array readInputFile(const std::string& path, const Parameter& input, const MessageSink& inform);
/// Reads one run's inputs: from a folder of `input_N` files, from a .npz file, or from a file for the only
/// input. A file stands for the tensor that it names, or else for `inputs[N]`.
TensorSet readSample(const std::string& path, const Parameters& inputs, const MessageSink& inform);
/// The same for several paths. A folder with no `input_N` file gives a sample for each picture, sound or .npz
/// file in it.
std::vector<NamedArrays> readSamples(const std::vector<std::string>& paths, const Parameters& inputs,
                                     const MessageSink& inform);
/// Reads a folder of `output_N` files, or a .npz file. Throws InputError if there is nothing to compare with.
NamedArrays readExpectedOutputs(const std::string& path, const std::vector<std::string>& names);

/// Adds the inputs that are missing and have no default, with the same values every time. Floats are from -1
/// to 1. Integers are below the input's entry in `limits`, and otherwise 0 or 1, which suits indices, token
/// ids and masks alike.
void addSeededInputs(const Plan& plan, const SizeValues& sizes, NamedArrays& inputs,
                     const std::map<std::string, int64_t>& limits = {});

}  // namespace kiln
