#include "lib/ops/window.h"

#include <algorithm>

namespace kiln::ops {
namespace {

Integers listAttribute(const Attributes& attributes, const std::string& name, size_t count, int64_t least) {
  Integers values = attributes.integers(name);
  if (values.empty()) values.assign(count, least);
  expectCount(values.size(), count, name);
  if (std::ranges::any_of(values,
                          [&](int64_t value) { return value < least || value > Expr::largestSize; })) {
    throw InputError("its ", name, " are ", values, ", but must be at least ", least);
  }
  return values;
}

}  // namespace

Window::Window(const Attributes& attributes, Shape kernelShape)
    : kernel(std::move(kernelShape)),
      strides(listAttribute(attributes, "strides", rank(), 1)),
      dilations(listAttribute(attributes, "dilations", rank(), 1)),
      autoPad(attributes.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""})) {
  const Shape pads =
      autoPad == "VALID" ? Shape(2 * rank()) : toShape(listAttribute(attributes, "pads", 2 * rank(), 0));
  padBefore = sublist(pads, 0, rank());
  padAfter = sublist(pads, rank());
  if (std::ranges::any_of(kernel, [](const Expr& extent) { return provablyLess(extent, 1); })) {
    throw InputError("its kernel has the shape ", kernel);
  }
}

void Window::splitPadding(size_t axis, const Expr& total) {
  padBefore[axis] = autoPad == "SAME_UPPER" ? floorDiv(total, 2) : ceilDiv(total, 2);
  padAfter[axis] = total - padBefore[axis];
}

Shape Window::slide(OpBuilder& op, const Shape& input) {
  expectCount(rank(), input.size(), "kernel axes");
  Shape places;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (autoPad.starts_with("SAME")) {
      places.push_back(ceilDiv(input[axis], strides[axis]));
      splitPadding(axis, max((places[axis] - 1) * strides[axis] + span(axis) - input[axis], 0));
      continue;
    }
    const Expr room = input[axis] + padBefore[axis] + padAfter[axis] - span(axis);
    if (op.attributes().flag("ceil_mode")) {
      // The last window may overhang, but must start inside the input or its leading padding.
      places.push_back(
          min(ceilDiv(room, strides[axis]) + 1, ceilDiv(input[axis] + padBefore[axis], strides[axis])));
    } else {
      places.push_back(floorDiv(room, strides[axis]) + 1);
    }
    op.require(places[axis] - 1,
               concat("its window of ", span(axis), " must fit in the padded dimension ", room + span(axis)));
  }
  return places;
}

Indices Window::source(const Indices& place, const Indices& tap) const {
  Indices position;
  for (size_t axis = 0; axis < rank(); ++axis) {
    position.push_back(place[axis] * strides[axis] + tap[axis] * dilations[axis] - padBefore[axis]);
  }
  return position;
}

Window forwardWindow(const Backward& b, Shape kernel) {
  Window window(b.op.attributes(), std::move(kernel));
  for (size_t axis = 0; window.autoPad.starts_with("SAME") && axis < window.rank(); ++axis) {
    const Expr reach = (b.y->shape()[2 + axis] - 1) * window.strides[axis] + window.span(axis);
    window.splitPadding(axis, max(reach - b.op.input(0)->shape()[2 + axis], 0));
  }
  if (!isStatic(joined(window.kernel, window.padBefore)))
    throw InputError("its padding is dynamic; pin the input with --input_shape");
  return window;
}

Tensor* croppedLike(Backward& b, Tensor* tensor, Tensor* like) {
  const Integers axes = axesFrom(2, like->rank());
  return b.add("Slice", {tensor, Integers(axes.size()), b.add("Gather", {b.shapeOf(like), axes}), axes});
}

Tensor* spreadBack(Backward& b, const Window& window, Tensor* gradient, const Source& weights,
                   int64_t groups) {
  // Inputs past the last window get zeros. There are fewer of them than a stride.
  Integers beyond = window.strides;
  for (int64_t& count : beyond) --count;
  const Attributes attributes{{"strides", window.strides},
                              {"dilations", window.dilations},
                              {"pads", evaluate(joined(window.padBefore, Shape(window.rank())))},
                              {"output_padding", beyond},
                              {"group", groups}};
  return croppedLike(b, b.add("ConvTranspose", {gradient, weights}, attributes), b.op.input(0));
}

}  // namespace kiln::ops
