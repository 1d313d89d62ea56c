#include "kiln/ir/gradient.h"

namespace kiln {
namespace {

std::map<std::string, Gradient>& gradientRegistry() {
  static auto* const registry = new std::map<std::string, Gradient>;  // outlives the statics of plugins
  return *registry;
}

}  // namespace

Tensor* Backward::shapeOf(Tensor* tensor) {
  return isStatic(tensor->shape()) ? graph().addWeight(Array::ofList(evaluate(tensor->shape())))
                                   : add("Shape", {tensor});
}

Tensor* Backward::filledLike(Tensor* tensor, double value) {
  return add("Expand", {scalar(tensor, value), shapeOf(tensor)});
}

Tensor* Backward::reshapedLike(Tensor* value, Tensor* like) {
  return value->shape() == like->shape() ? value : add("Reshape", {value, shapeOf(like)}, {{"allowzero", 1}});
}

Tensor* Backward::sumTo(Tensor* value, const Shape& shape) {
  const int64_t extra = std::ssize(value->shape()) - std::ssize(shape);
  Integers stretched;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Expr& full = value->shape()[extra + axis];
    if (shape[axis] == full) continue;
    if (shape[axis] == 1) {
      stretched.push_back(axis);
    } else if (!isCutFrom(shape[axis], full) && !isCutFrom(full, shape[axis])) {
      throw InputError("whether ", shape[axis], " is broadcast to ", full,
                       " is known only at run time; pin it with --input_shape");
    }
  }
  if (extra > 0) value = add("ReduceSum", {value, allAxes(extra)}, {{"keepdims", 0}});
  return stretched.empty() ? value : add("ReduceSum", {value, stretched});
}

void registerGradient(const std::string& type, Gradient gradient) {
  gradientRegistry().emplace(type, std::move(gradient));
}

const Gradient* findGradient(const std::string& type) {
  const auto found = gradientRegistry().find(type);
  return found == gradientRegistry().end() ? nullptr : &found->second;
}

}  // namespace kiln
