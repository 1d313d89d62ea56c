// A transform written against PopART's headers, in C++14: counts the operators, then prints the IR as JSON.
#include <iostream>

#include <popart/ir.hpp>
#include <popart/transforms/transform.hpp>

namespace {

class Census : public popart::Transform {
 public:
  std::size_t getId() const override { return typeid(Census).hash_code(); }
  std::string getName() const override { return "Census"; }

  bool apply(popart::Graph& graph) const override {
    std::map<std::string, int> counts;
    for (const auto& entry : graph.getOps()) ++counts[entry.second->opid.type];
    for (const auto& count : counts) std::cout << count.first << ' ' << count.second << '\n';
    for (const popart::TensorId& id : graph.getInputIds()) {
      std::cout << id << " feeds " << graph.getTensor(id)->consumers.getTotal() << '\n';
    }
    std::stringstream json;
    graph.getIr().serialise(popart::Ir::SerialiseFormat::JSON, json);
    std::cout << json.str() << '\n';
    return false;
  }
};

const bool registered = popart::Transform::registerTransform(new Census);

}  // namespace
