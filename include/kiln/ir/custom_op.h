// Operators of other domains, defined by plugins.
#pragma once

#include "kiln/ir/decomposition.h"
#include "kiln/ir/registration.h"

namespace kiln {

/// Give either `decomposition` or `glsl`. In the graph, the operator's type is "<domain>.<type>".
struct CustomOp {
  std::string domain;
  std::string type;
  /// The type and the shape of each output. It may throw InputError to refuse a node.
  std::function<std::vector<Facts>(const Op&)> shapeRule;
  /// The operator in terms of others. The export then stays standard ONNX.
  std::function<Tensors(GraphBuilder&, const Op&)> decomposition{};
  /// The body of a GLSL function that returns element `index` of the only output. It may call `input0(i)`,
  /// `input1(i)`, ... and read the int arrays `input0_shape`, ... and `output_shape`. Indices are row-major,
  /// and are clamped. The export keeps the node, so a runtime that loads it must know the op too.
  std::function<std::string(const Op&)> glsl{};
};

/// For static initialisers, like `Transform::registerTransform`.
bool registerCustomOp(const CustomOp& custom, int abiVersion = pluginAbiVersion);

}  // namespace kiln
