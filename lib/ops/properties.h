// What the transforms may assume about an operator. Each family registers these facts beside its definitions.
// An operator that has none stays in full precision, and its weights are not quantised.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln::ops {

enum Property : uint8_t {
  // An operator has at most one of these five, which decide where float16 is used.
  MovesData,   ///< It may run in float16 if its first input is in float16.
  KeepsRange,  ///< It may run in float16 if all its inputs are, and its constants are moderate.
  Saturates,   ///< Its results are within [-1, 1], so it may run in float16 if its input is.
  Averages,    ///< It computes in float32, but its results are no larger than its first input.
  Normalises,  ///< It computes in float32, but its results are moderate whatever its inputs are.

  Float16Layer,      ///< It may run in float16 if it has a weight, and no input would overflow.
  AmplifiesErrors,   ///< A small error in an input is a large one in the result.
  NeedsAllDigits,    ///< It depends on digits that float16 drops, of an input near 0, 1 or the other input.
  TakesCoordinates,  ///< Its float inputs after the first are coordinates.
  Clamps,            ///< A constant input is a limit on the result.
  FixedTypes,        ///< Its element types are part of its meaning, so they are never converted.
  CarriesErrors,     ///< A rounding error in an input element reaches the result.
  KeepsSignOfZero,   ///< An input element of -0, in place of 0, may give a result of -0.
  Discontinuous,     ///< It rounds or compares, so the last bit of an input can change the result.
  Commutative,
  ReadsOnlyShape,
  Expensive,  ///< It is a matmul or a convolution, or contains one.
};

void registerProperties(const Strings& types, std::initializer_list<Property> properties);
bool hasProperty(const Op& op, Property property);

struct WeightUse {
  size_t input;
  size_t channelAxis;  ///< Each position along this axis has its own outputs, and so its own scale.
  size_t depthAxis;    ///< This axis is summed over or, in a lookup table, read whole.
};
using WeightUses = std::vector<WeightUse>;

/// `candidates` lists the inputs that the operator multiplies by or looks up, whether constant or not.
void registerWeights(const Strings& types, WeightUses (*candidates)(const Op&));
/// Returns the candidates that are float weights of rank 2 or more. An operator that has any is a "layer".
WeightUses weightUsesOf(const Op& op);
/// Returns the candidates that a DequantizeLinear makes of weights.
WeightUses quantisedWeightUsesOf(const Op& op);

}  // namespace kiln::ops
