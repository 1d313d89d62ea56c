// A whole-graph transform: turns every Relu into a Clip between 0 and its argument `limit`.
#include <kiln/ir/transform.h>

namespace {

class CapActivations : public kiln::Transform {
 public:
  explicit CapActivations(double limit = 6) : limit_(limit) {}

  std::string getName() const override { return "CapActivations"; }

  std::unique_ptr<Transform> withArguments(const kiln::Arguments& arguments) const override {
    return std::make_unique<CapActivations>(arguments.number("limit", limit_));
  }

  bool apply(kiln::Graph& graph) const override {
    bool changed = false;
    for (kiln::Op* op : graph.ops()) {
      if (op->type() != "Relu") continue;
      kiln::Tensor* x = op->input(0);
      const auto bound = [&](double value) {
        return graph.addWeight(kiln::Array::ofReals(x->type(), {}, {value}));
      };
      graph.replaceOp(op, {graph.add("Clip", {x, bound(0), bound(limit_)})});
      changed = true;
    }
    return changed;
  }

 private:
  double limit_;
};

const bool registered = kiln::Transform::registerTransform(new CapActivations);

}  // namespace
