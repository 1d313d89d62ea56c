#include "transforms/precision/layers.h"

#include "kiln/ir/builder.h"

namespace kiln {

std::vector<WeightUse> weightUsesOf(const Op& op) {
  const std::string& type = op.type();
  std::vector<WeightUse> uses;
  for (size_t index = 0; index < op.inputs().size(); ++index) {
    const Tensor* weight = op.input(index);
    if (!weight || !weight->isWeight() || !isReal(weight->type()) || byteSize(weight->type()) == 1 ||
        weight->rank() < 2)
      continue;
    const size_t last = weight->rank() - 1;
    if (type == "MatMul" || type == "Einsum" || (type == "Gemm" && index < 2)) {
      const bool sumsRows = (index > 0) != op.attributes().flag(index == 0 ? "transA" : "transB");
      uses.push_back(sumsRows ? WeightUse{index, last, last - 1} : WeightUse{index, last - 1, last});
    } else if ((type == "Conv" || type == "DeformConv") && index == 1) {
      uses.push_back({index, 0, 1});
    } else if (type == "ConvTranspose" && index == 1) {
      uses.push_back({index, 1, 0});
    } else if ((type == "LSTM" || type == "GRU" || type == "RNN") && (index == 1 || index == 2)) {
      uses.push_back({index, 1, 2});
    } else if (type == "Gather" && index == 0) {
      const auto axis = static_cast<size_t>(positiveAxis(op.attributes().integer("axis", 0), weight->rank()));
      uses.push_back({index, axis, axis == last ? last - 1 : last});
    }
  }
  return uses;
}

}  // namespace kiln
