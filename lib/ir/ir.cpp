#include "kiln/ir/ir.h"

#include <ostream>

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
  Strings ops;
  for (const Op* op : mainGraph_.ops()) ops.push_back(serialiseOp(*op));
  const std::string& name = mainGraph_.name();
  const bool anonymous = name.empty() || name.starts_with("BuilderGraph_");
  return concat('{', jsonString(anonymous ? "maingraph" : name), ":[", join(ops, ","), "]}");
}

void Ir::serialise(SerialiseFormat /*format*/, std::ostream& stream) const { stream << serialise(); }

std::string Ir::uniqueName(const std::string& hint) {
  while (true) {
    std::string name = concat(hint, '_', nameCount_++);
    if (names_.insert(name).second) return name;
  }
}

}  // namespace kiln
