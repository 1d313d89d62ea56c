#include "backends/vulkan/printer/glsl.h"
#include "lib/schedule/emit/loops.h"
#include "lib/schedule/schedules.h"

namespace kiln::vulkan {
namespace {

void defineShape(Shader& shader, const std::string& name, const Stage& stage) {
  shader.global(concat("int ", name, "_shape[", std::max<size_t>(stage.rank(), 1), "];"));
  for (size_t axis = 0; axis < stage.rank(); ++axis)
    shader.line(name, "_shape[", axis, "] = ", shader.index(stage.shape[axis]).text, ';');
}

}  // namespace

void emitCustomKernel(Shader& shader, Buffers& buffers, const Stage& kernel) {
  const Expr index = invocationIndex(shader, product(kernel.shape));
  defineShape(shader, "output", kernel);
  for (size_t i = 0; i < kernel.body->operands.size(); ++i) {
    const Stage& input = *kernel.body->operands[i]->stage;
    const std::string name = concat("input", i);
    defineShape(shader, name, input);
    shader.global(concat("int ", name, "_first, ", name, "_last;\n", glslType(input.type), ' ', name,
                         "(int i) { i = ", name, "_first + max(min(i, ", name, "_last), 0); return ",
                         buffers.loadText(input, "i"), "; }"));
    shader.line(name, "_first = ", shader.index(buffers.start(input)).text, ';');
    shader.line(name, "_last = ", shader.index(product(input.shape) - 1).text, ';');
  }
  const std::string type = glslType(kernel.type);
  shader.global(concat(type, " compute(int index) {\n#line 1\n", kernel.body->source, "\n}"));
  buffers.store(unflatten(index, kernel.shape),
                shader.declare(type, concat("compute(", shader.index(index).text, ')')), {});
}

}  // namespace kiln::vulkan
