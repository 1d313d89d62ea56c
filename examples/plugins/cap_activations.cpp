// A whole-graph transform: turns every Relu into a Clip between 0 and 6.
#include <kiln/ir/transform.h>

namespace {

class CapActivations : public kiln::Transform {
 public:
  std::string getName() const override { return "CapActivations"; }

  bool apply(kiln::Graph& graph) const override {
    bool changed = false;
    for (kiln::Op* op : graph.ops()) {
      if (op->type() != "Relu") continue;
      kiln::Tensor* x = op->input(0);
      const auto bound = [&](double value) {
        return graph.addWeight(kiln::Array::ofReals(x->type(), {}, {value}));
      };
      graph.replaceOp(op, {graph.add("Clip", {x, bound(0), bound(6)})});
      changed = true;
    }
    return changed;
  }
};

const bool registered = kiln::Transform::registerTransform(new CapActivations);

}  // namespace
