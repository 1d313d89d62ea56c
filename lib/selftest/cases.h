// Small graphs that between them use every schedule and every maths function.
#pragma once

#include "kiln/ir/ir.h"
#include "lib/verify/comparison.h"
#include "lib/verify/samples.h"

namespace kiln {

struct SelftestCase {
  std::string name;
  ComparisonOptions tolerance;
  std::unique_ptr<Ir> ir;
  std::vector<NamedArrays> samples;
};

std::vector<SelftestCase> selftestCases();

}  // namespace kiln
