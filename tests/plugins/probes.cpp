// Transforms that report where they run, and transforms and patterns with each kind of fault.
#include <functional>
#include <iostream>

#include <kiln/ir/pattern.h>
#include <kiln/ir/transform.h>

namespace {

using namespace kiln;

class Probe : public Transform {
 public:
  Probe(std::string name, std::function<void(Graph&)> action)
      : name_(std::move(name)), action_(std::move(action)) {}
  std::string getName() const override { return name_; }
  // Claims to have changed nothing, which must not spare it the verifier.
  bool apply(Graph& graph) const override {
    action_(graph);
    return false;
  }

 private:
  std::string name_;
  std::function<void(Graph&)> action_;
};

bool add(const std::string& name, const std::function<void(Graph&)>& action) {
  return Transform::registerTransform(new Probe(name, action));
}

bool registerAll() {
  for (const std::string name : {"A", "B", "C", "D", "E", "F"}) {
    add(name, [name](Graph& graph) { std::cout << name << graph.ops().size() << ' '; });
  }
  add("Throws", [](Graph&) { throw std::runtime_error("on purpose"); });
  add("ThrowsNumber", [](Graph&) { throw 7; });  // NOLINT(bugprone-std-exception-baseclass)
  add("Cycle", [](Graph& graph) { graph.setInput(graph.ops().front(), 0, graph.ops().back()->output()); });
  add("Dangles", [](Graph& graph) { graph.eraseOp(graph.ops().front()); });
  add("Misshapes",
      [](Graph& graph) { graph.setInput(graph.ops().front(), 1, graph.addWeight(Array::ofList({1}))); });
  registerPattern({"Endless",
                   {"Relu"},
                   [](Match& match) { return match.replace(match.add("Relu", {match.input(0)})); },
                   false});
  registerPattern(
      {"Objects", {"Relu"}, [](Match&) -> bool { throw std::runtime_error("on purpose"); }, false});
  registerPattern({"Knots",
                   {"Relu"},
                   [](Match& match) {
                     const bool isTied = match.input(0) == match.root().output();
                     match.graph().setInput(&match.root(), 0, match.root().output());
                     return !isTied;
                   },
                   false});
  return add("Negates", [](Graph& graph) {
    Tensor* output = graph.outputs().front();
    graph.replaceUses(output, graph.add("Neg", {output}));
  });
}

const bool registered = registerAll();

}  // namespace
