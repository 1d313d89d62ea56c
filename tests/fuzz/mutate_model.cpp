#include <array>

#include <onnx/onnx_pb.h>

#include "targets.h"

namespace fuzz {
namespace {

class Mutator {
 public:
  explicit Mutator(std::minstd_rand& random) : random_(random) {}

  void mutate(onnx::GraphProto& graph) {
    const int choice = below(8);
    if (choice < 4 && graph.node_size() > 0)
      return mutate(*graph.mutable_node(below(graph.node_size())), graph);
    if (choice < 6 && graph.initializer_size() > 0)
      return mutate(*graph.mutable_initializer(below(graph.initializer_size())));
    if (graph.input_size() == 0) return;
    auto& type = *graph.mutable_input(below(graph.input_size()))->mutable_type()->mutable_tensor_type();
    auto& dimensions = *type.mutable_shape()->mutable_dim();
    if (below(6) == 0) return type.set_elem_type(below(27));
    if (below(4) == 0 && !dimensions.empty()) return dimensions.RemoveLast();
    auto& dimension =
        below(4) == 0 || dimensions.empty() ? *dimensions.Add() : dimensions[below(dimensions.size())];
    if (below(4) == 0) return dimension.set_dim_param("n");
    dimension.set_dim_value(number());
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  int64_t number() {
    constexpr std::array<int64_t, 8> edges{
        255, 65536, INT32_MAX, INT32_MIN, int64_t{1} << 32, int64_t{1} << 62, INT64_MAX, INT64_MIN};
    return below(3) == 0 ? edges.at(below(edges.size())) : below(9) - 3;
  }

  void mutate(google::protobuf::RepeatedField<int64_t>& numbers) {
    if (below(5) == 0 || numbers.empty()) return numbers.Add(number());
    if (below(5) == 0) return numbers.RemoveLast();
    numbers[below(numbers.size())] = number();
  }

  void mutate(onnx::TensorProto& tensor) {
    if (below(4) == 0) return mutate(*tensor.mutable_dims());
    const int count = static_cast<int>(tensor.raw_data().size() / sizeof(int64_t));
    if (count == 0) return mutate(*tensor.mutable_int64_data());
    const int64_t value = number();
    std::memcpy(tensor.mutable_raw_data()->data() + below(count) * sizeof(value), &value, sizeof(value));
  }

  void mutate(onnx::NodeProto& node, const onnx::GraphProto& graph) {
    if (below(3) == 0 || node.attribute_size() == 0) return rewire(node, graph);
    onnx::AttributeProto& attribute = *node.mutable_attribute(below(node.attribute_size()));
    if (attribute.has_g()) return mutate(*attribute.mutable_g());
    if (attribute.has_t()) return mutate(*attribute.mutable_t());
    if (attribute.has_i()) return attribute.set_i(number());
    if (attribute.has_f()) return attribute.set_f(static_cast<float>(number()));
    mutate(*attribute.mutable_ints());
  }

  void rewire(onnx::NodeProto& node, const onnx::GraphProto& graph) {
    const std::string other =
        below(4) == 0 || graph.input_size() == 0 ? "" : graph.input(below(graph.input_size())).name();
    const int choice = below(6);
    if (choice == 0) return node.add_output(std::to_string(below(100)));
    if (choice == 1 || node.input_size() == 0) return node.add_input(other);
    if (choice == 2) return node.mutable_input()->RemoveLast();
    if (choice == 3) return node.mutable_input()->SwapElements(0, below(node.input_size()));
    node.set_input(below(node.input_size()), other);
  }

  std::minstd_rand& random_;
};

}  // namespace

bool mutateModel(std::string& bytes, std::minstd_rand& random) {
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes)) return false;
  Mutator(random).mutate(*model.mutable_graph());
  bytes = model.SerializeAsString();
  return true;
}

}  // namespace fuzz
