#include "lib/ops/properties.h"
#include "transforms/precision/retyper.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

using enum ElementType;

/// Floats of 8 bits or fewer are a form of quantisation, so they are not converted.
bool isConverted(ElementType type) { return type == Float16 || type == Bfloat16 || type == Float64; }

/// Whether the operator's types are part of its meaning, or may not follow from the types of its inputs.
bool keepsTypes(const Op& op) {
  return !op.bodies().empty() || op.attributes().contains("dtype") || hasProperty(op, ops::FixedTypes) ||
         op.type().find('.') != std::string::npos;
}

}  // namespace

void convertToFloat32(Graph& graph) {
  Retyper retyper(graph);
  for (Op* op : graph.ops()) {
    bool isChanged = false;
    for (size_t index = 0; index < op->inputs().size(); ++index) {
      const Tensor* input = op->input(index);
      if (!input || !isConverted(input->type())) continue;
      retyper.feed(op, index, keepsTypes(*op) ? input->type() : Float32);
      isChanged = !keepsTypes(*op);
    }
    if (op->type() == "Cast" && isConverted(op->output()->type())) {
      graph.setAttribute(op, "to", static_cast<int64_t>(Float32));
      isChanged = true;
    }
    for (const Tensor* output : op->outputs()) {
      if (isChanged && isConverted(output->type())) retyper.setType(output, Float32);
    }
  }
  retyper.finish();
}

}  // namespace kiln
