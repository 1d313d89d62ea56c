#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// An output that becomes an input of the next run, by their names.
struct StatePair {
  std::string input;
  std::string output;
};

/// Throws UsageError if a state names an input or an output that the graph lacks.
void checkStateNames(const Graph& graph, const std::vector<StatePair>& states);

}  // namespace kiln
