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

int64_t staticSize(const Tensor* x, int64_t axis) {
  const int64_t place = positiveAxis(axis, x->rank());
  if (place < 0 || place >= std::ssize(x->shape()))
    throw InputError(quote(x->name()), " has the shape ", x->shape(), ", which has too few axes");
  if (!x->shape()[place].isConstant())
    throw InputError("axis ", place, " of ", quote(x->name()), " must be static; pin it with --input_shape");
  return x->shape()[place].constant();
}

Expander asAtOpset(const std::string& type, int64_t opset) {
  return [=](NodeExpansion& b) {
    return addUpgraded(b.graph(), {type, b.inputs(), b.attributes, Strings(b.outputCount()), b.name()},
                       opset);
  };
}

}  // namespace kiln
