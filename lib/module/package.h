#pragma once

#include <functional>
#include <string>
#include <vector>

namespace kiln::module {

struct PackageOptions {
  /// Descriptions in JSON or YAML, Taichi modules, ONNX models and bundles.
  std::vector<std::string> inputs;
  std::string output;
  std::string target = "desktop";
  std::vector<std::string> plugins;
};

/// Writes all the inputs as one bundle, or writes nothing. `report` is told what is going on.
void package(const PackageOptions& options, const std::function<void(const std::string&)>& report);

}  // namespace kiln::module
