// Rewrites that leave a valid graph which computes something else, for --check to find.
#include <kiln/ir/pattern.h>
#include <kiln/ir/transform.h>

namespace {

using namespace kiln;

class ForgetsTanh : public Transform {
 public:
  std::string getName() const override { return "ForgetsTanh"; }
  bool apply(Graph& graph) const override {
    for (Op* op : graph.ops()) {
      if (op->type() == "Tanh") graph.replaceOp(op, {graph.add("Identity", {op->input(0)})});
    }
    return true;
  }
};

bool spellSigmoid(Match& match) {
  return match.replace(match.add(
      "Reciprocal", {match.add("Add", {match.add("Exp", {match.add("Neg", {match.input(0)})}), 1.0})}));
}

bool reluAsAbs(Match& match) { return match.replace(match.add("Abs", {match.input(0)})); }

const bool registered = Transform::registerTransform(new ForgetsTanh) &&
                        registerPattern({"SpellSigmoid", {"Sigmoid"}, spellSigmoid}) &&
                        registerPattern({"ReluAsAbs", {"Relu"}, reluAsAbs, false});

}  // namespace
