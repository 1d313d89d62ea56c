// A pattern: swaps Gelu for its cheaper approximation x * sigmoid(1.702 x), in every graph.
#include <kiln/ir/pattern.h>

namespace {

bool approximate(kiln::Match& match) {
  kiln::Tensor* x = match.input(0);
  return match.replace(match.add("Mul", {x, match.add("Sigmoid", {match.add("Mul", {x, 1.702})})}));
}

const bool registered = kiln::registerPattern({"FastGelu", {"Gelu"}, approximate});

}  // namespace
