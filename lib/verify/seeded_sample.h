// Inputs for a model that the user gave none for.
#pragma once

#include "kiln/ir/graph.h"
#include "lib/verify/samples.h"

namespace kiln {

/// What the dynamic axes are set to: the first of an input that has several, and the others.
struct ExtentPair {
  int64_t leading;
  int64_t other;
};

/// With the first extents that the model takes, of `preferred` and then of some usual ones. Throws
/// UsageError.
NamedArrays seededSample(const Plan& plan, const Graph& graph, std::vector<ExtentPair> preferred);

/// Variants of a seeded sample whose floats are all zeros, all ones, or positive and the same in every input.
/// Epsilons and cancellation matter on such inputs. There are none if the sample has no floats.
std::vector<NamedArrays> edgeSamples(const NamedArrays& seeded);

/// The sizes that the inputs, or their defaults, give.
SizeValues sizesOf(const Plan& plan, const NamedArrays& inputs);
/// " with n = 2, m = 8", or nothing.
std::string describeSizes(const SizeValues& sizes);

}  // namespace kiln
