#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// An output that becomes an input of the next run, by their names.
struct StatePair {
  std::string input;
  std::string output;
};

/// The shapes that the state may have after a run: that of `output`, or one for each branch of the If that
/// sets it.
std::vector<Shape> nextShapesOf(const Tensor& input, const Tensor& output);

/// Throws UsageError if a state names an input or an output that the graph lacks.
void checkStateNames(const Graph& graph, const std::vector<StatePair>& states);

}  // namespace kiln
