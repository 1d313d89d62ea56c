// A plugin as it was written for kiln 0.1. It must build and work, unchanged, with every later release.
#include <kiln/ir/pattern.h>
#include <kiln/ir/transform.h>

namespace {

class Rescale : public kiln::Transform {
 public:
  explicit Rescale(double factor = 1) : factor_(factor) {}
  std::string getName() const override { return "Rescale"; }

  std::unique_ptr<Transform> withArguments(const kiln::Arguments& arguments) const override {
    return std::make_unique<Rescale>(arguments.number("factor", factor_));
  }

  bool apply(kiln::Graph& graph) const override {
    for (kiln::Op* op : graph.ops()) {
      if (op->type() != "Relu") continue;
      kiln::GraphBuilder builder(graph, op->name());
      graph.setInput(op, 0, builder.add("Mul", {op->input(0), factor_}));
    }
    return true;
  }

 private:
  double factor_;
};

bool absoluteForRelu(kiln::Match& match) {
  kiln::Tensor* x = nullptr;
  return match.matches(kiln::form::op("Relu", {kiln::form::any(x)})) && match.replace(match.add("Abs", {x}));
}

const bool registered = kiln::Transform::registerTransform(new Rescale) &&
                        kiln::registerPattern({"AbsoluteForRelu", {"Relu"}, absoluteForRelu});

}  // namespace
