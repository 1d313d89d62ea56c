#include "lib/onnx/expansions/expansion.h"

#include "lib/onnx/opsets/opsets.h"

namespace kiln {

Attributes NodeExpansion::without(const Strings& names) const {
  Attributes others = attributes;
  for (const std::string& name : names) others.erase(name);
  return others;
}

Array NodeExpansion::list(const std::string& name) const {
  const auto found = attributes.find(name);
  if (found == attributes.end()) throw InputError("its attribute ", quote(name), " is missing");
  return toArray(found->second);
}

Expander asAtOpset(const std::string& type, int64_t opset) {
  return [=](NodeExpansion& b) {
    return addUpgraded(b.graph(), {type, b.inputs(), b.attributes, Strings(b.outputCount()), b.name()},
                       opset);
  };
}

}  // namespace kiln
