// Chooses sizes and inputs for a model when the user gives none.
#pragma once

#include "kiln/ir/graph.h"
#include "lib/verify/samples.h"

namespace kiln {

enum class SamplePurpose : uint8_t {
  Checking,  ///< Sizes are small but above 1, which would leave a softmax or a transpose untested.
  Tuning,    ///< Sizes are those of a typical request, with a batch of 1.
  Timing,    ///< Sizes are 1 if the model allows, for --run, reports and `kiln bench`.
};

/// Gives a value to every dynamic size of the inputs that `given` lacks. For checking and tuning it searches
/// for values that the model accepts, and throws UsageError if it finds none.
SizeValues chooseSizes(const Plan& plan, SamplePurpose purpose, const SizeValues& given = {});
/// Makes inputs of those sizes. `graph` shows which integers index a table, so that they can cover all of it.
NamedArrays seededSample(const Plan& plan, const Graph& graph, SamplePurpose purpose);

/// Returns variants of a seeded sample whose floats are all zeros, all ones, or positive and the same in
/// every input. Epsilons and cancellation matter on such inputs. There are none if the sample has no floats.
std::vector<NamedArrays> edgeSamples(const NamedArrays& seeded);

/// Adds the sizes that the states have in the first run.
SizeValues withEmptyStates(const Plan& plan, SizeValues sizes);
/// Adds the sizes that an array of the `actual` shape sets. Those that have a value keep it.
void addSizes(const Shape& declared, const Integers& actual, SizeValues& sizes);
/// Returns the sizes that the inputs, or their defaults, give.
SizeValues sizesOf(const Plan& plan, const NamedArrays& inputs);
/// Returns text like " with n = 2, m = 8", which is empty if there are no sizes.
std::string describeSizes(const SizeValues& sizes);

}  // namespace kiln
