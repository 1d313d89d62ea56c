#pragma once

#include "bindings/onnxruntime/ep_context.h"

namespace kiln::provider {

/// The execution provider of one session.
class Provider : public OrtEp {
 public:
  Provider(Ort::ConstSessionOptions session, const OrtLogger* logger);

 private:
  void log(OrtLoggingLevel level, const std::string& message) const;
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) const;
  /// Sets `context` if the session is being saved.
  aot::Module compile(Ort::ConstGraph graph, Ort::ConstNode fused, OrtNode** context);

  Ort::Logger logger_;
  std::string options_;  ///< for kiln_compile
  Devices devices_;
  EpContexts contexts_;
};

}  // namespace kiln::provider
