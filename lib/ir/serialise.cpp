#include <ostream>
#include <ranges>

#include "kiln/ir/ir.h"

namespace kiln {
namespace {

// As in PopART, every leaf is a string.
std::string member(const std::string& key, const std::string& value) {
  return concat(jsonString(key), ':', jsonString(value));
}

std::string serialiseTensors(const Tensors& tensors, bool withFacts) {
  Strings items;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor* tensor = tensors[i];
    if (!tensor) continue;
    Strings members{member("name", tensor->name())};
    if (withFacts) {
      members.push_back(member("shape", concat('[', join(tensor->shape(), " "), ']')));
      members.push_back(member("type", onnxName(tensor->type())));
    }
    members.push_back(member("index", concat(i)));
    items.push_back(concat('{', join(members, ","), '}'));
  }
  return concat('[', join(items, ","), ']');
}

std::string serialiseOp(const Op& op) {
  Strings attributes;
  for (const auto& [name, value] : op.attributes()) attributes.push_back(member(name, toString(value)));
  return concat('{', member("type", op.type()), ',', member("name", op.name()),
                ",\"inputs\":", serialiseTensors(op.inputs(), true),
                ",\"outputs\":", serialiseTensors(op.outputs(), false), ",\"attributes\":{",
                join(attributes, ","), "}}");
}

}  // namespace

std::string Ir::serialise() const {
  Strings graphs;
  for (const Graph* graph : getAllGraphs() | std::views::reverse) {
    Strings ops;
    for (const Op* op : graph->ops()) ops.push_back(serialiseOp(*op));
    const bool anonymous = graph->name().empty() || graph->name().starts_with("BuilderGraph_");
    graphs.push_back(concat(jsonString(anonymous ? "maingraph" : graph->name()), ":[", join(ops, ","), ']'));
  }
  return concat('{', join(graphs, ","), '}');
}

void Ir::serialise(SerialiseFormat /*format*/, std::ostream& stream) const { stream << serialise(); }

}  // namespace kiln
