#pragma once

#include <span>

#include "bindings/onnxruntime/onnxruntime.h"
#include "kiln/compiler.h"

namespace kiln::provider {

/// The nodes cannot be handed to kiln, or their values cannot be passed to it.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Some nodes of onnxruntime's graph, as an ONNX model in memory. Whatever they read and do not make is an
/// input or a weight.
class Submodel {
 public:
  /// The nodes are in topological order. Throws Unsupported.
  Submodel(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes, const Values& outputs);

  kiln_source source() const { return {nullptr, bytes_.data(), bytes_.size(), folder_.c_str()}; }

 private:
  std::string bytes_;
  std::string folder_;  ///< of the external data
};

}  // namespace kiln::provider
