// A custom operator with a GLSL kernel: com.example.Median3 is the median of each element and its two
// neighbours along the last axis.
#include <kiln/ir/custom_op.h>

namespace {

std::vector<kiln::Facts> shapeRule(const kiln::Op& op) {
  const kiln::Tensor& x = *op.input(0);
  if (x.rank() == 0 || x.type() != kiln::ElementType::Float32)
    throw kiln::InputError("it needs float32 rows");
  return {{x.type(), x.shape()}};
}

std::string kernel(const kiln::Op& /*op*/) {
  return R"(
    int width = input0_shape[input0_shape.length() - 1], column = index % width;
    float left = input0(column > 0 ? index - 1 : index), right = input0(column + 1 < width ? index + 1 : index);
    return clamp(input0(index), min(left, right), max(left, right));
  )";
}

const bool registered = kiln::registerCustomOp(
    {.domain = "com.example", .type = "Median3", .shapeRule = shapeRule, .glsl = kernel});

}  // namespace
