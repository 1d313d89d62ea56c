// An EPContext node stands for a group that is compiled already. It holds the bundle, or the name of its
// file.
#pragma once

#include <filesystem>

#include "bindings/onnxruntime/devices.h"
#include "bindings/onnxruntime/onnxruntime.h"

namespace kiln::provider {

class EpContexts {
 public:
  explicit EpContexts(Ort::ConstSessionOptions options);

  /// Whether the session is to be saved as a model of such nodes.
  bool areWanted() const { return areWanted_; }
  static bool isKilns(Ort::ConstNode node);
  aot::Module load(Ort::ConstGraph graph, Ort::ConstNode node, Devices& devices) const;
  /// Returns the node that stands for `fused`.
  Ort::Node save(Ort::ConstGraph graph, Ort::ConstNode fused, std::string_view bundle);

 private:
  bool areWanted_;
  bool embeds_;
  std::filesystem::path modelPath_;  ///< of the model with these nodes, if the user has given it
  std::string prefix_;
  int savedCount_ = 0;
};

}  // namespace kiln::provider
