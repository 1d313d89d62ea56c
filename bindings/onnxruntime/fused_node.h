#pragma once

#include <mutex>

#include "bindings/onnxruntime/onnxruntime.h"
#include "kiln/runtime.hpp"

namespace kiln::provider {

/// Runs a bundle in place of the node that onnxruntime has fused a group into.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(const aot::Module& module, Ort::ConstNode node);

 private:
  void run(const Ort::KernelContext& kernel);

  aot::Context context_;
  /// For each input and output of the bundle, its position among the node's.
  std::vector<size_t> inputPositions_;
  std::vector<size_t> outputPositions_;
  std::mutex mutex_;  ///< A session may be run from several threads, and a context may not.
};

}  // namespace kiln::provider
