#pragma once

#include <popart/names.hpp>

namespace popart {

/// kiln's graph has one version of each operator, so identifiers are compared without theirs.
struct OperatorIdentifier {
  std::string domain;
  std::string type;
  unsigned version;

  bool operator==(const OperatorIdentifier& other) const {
    return domain == other.domain && type == other.type;
  }
  bool operator!=(const OperatorIdentifier& other) const { return !(*this == other); }
};

// NOLINTBEGIN(readability-identifier-naming): the names are PopART's
namespace Onnx {
namespace Operators {

const OperatorIdentifier Abs_6{"ai.onnx", "Abs", 6};
const OperatorIdentifier Add_6{"ai.onnx", "Add", 6};
const OperatorIdentifier Add_7{"ai.onnx", "Add", 7};
const OperatorIdentifier Conv_1{"ai.onnx", "Conv", 1};
const OperatorIdentifier Conv_11{"ai.onnx", "Conv", 11};
const OperatorIdentifier Div_6{"ai.onnx", "Div", 6};
const OperatorIdentifier Div_7{"ai.onnx", "Div", 7};
const OperatorIdentifier Exp_6{"ai.onnx", "Exp", 6};
const OperatorIdentifier Identity_1{"ai.onnx", "Identity", 1};
const OperatorIdentifier Log_6{"ai.onnx", "Log", 6};
const OperatorIdentifier MatMul_1{"ai.onnx", "MatMul", 1};
const OperatorIdentifier MatMul_9{"ai.onnx", "MatMul", 9};
const OperatorIdentifier Mul_6{"ai.onnx", "Mul", 6};
const OperatorIdentifier Mul_7{"ai.onnx", "Mul", 7};
const OperatorIdentifier Neg_6{"ai.onnx", "Neg", 6};
const OperatorIdentifier Pow_1{"ai.onnx", "Pow", 1};
const OperatorIdentifier Pow_7{"ai.onnx", "Pow", 7};
const OperatorIdentifier Reciprocal_6{"ai.onnx", "Reciprocal", 6};
const OperatorIdentifier Relu_6{"ai.onnx", "Relu", 6};
const OperatorIdentifier Sigmoid_6{"ai.onnx", "Sigmoid", 6};
const OperatorIdentifier Sqrt_6{"ai.onnx", "Sqrt", 6};
const OperatorIdentifier Sub_6{"ai.onnx", "Sub", 6};
const OperatorIdentifier Sub_7{"ai.onnx", "Sub", 7};
const OperatorIdentifier Tanh_6{"ai.onnx", "Tanh", 6};

}  // namespace Operators
}  // namespace Onnx
// NOLINTEND(readability-identifier-naming)

}  // namespace popart
