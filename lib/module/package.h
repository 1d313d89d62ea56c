#pragma once

#include <string>
#include <vector>

#include "lib/support/listener.h"

namespace kiln::module {

struct PackageOptions {
  /// Descriptions in JSON or YAML, Taichi modules, ONNX models and bundles.
  std::vector<std::string> inputs;
  std::string output = "executable.kiln";
  std::vector<std::string> targets{"desktop"};
  std::vector<std::string> plugins;
};

/// Writes all the inputs as one bundle, or writes nothing.
void package(const PackageOptions& options, const Listener& listener);

}  // namespace kiln::module
