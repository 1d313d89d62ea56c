// The runtime, used through its C API as an application would use it.
#pragma once

#include <map>
#include <memory>

#include "kiln/runtime.h"
#include "kiln/support/array.h"
#include "kiln/tool/commands.h"

namespace kiln::tool {

using NamedArrays = std::map<std::string, Array>;

/// Throws the runtime's error.
void check(kiln_status status);
kiln_device_info describeDevice(size_t index);
/// The targets whose bundles the device can run, the best first.
std::vector<std::string> targetsOf(size_t device);
/// `name` itself, unless that is "native".
std::string resolveTarget(const std::string& name);

/// A bundle, loaded on a device.
class Runner {
 public:
  explicit Runner(const ExecutionArguments& arguments);

  kiln_context* context() const { return context_.get(); }
  std::vector<std::string> inputNames() const;
  std::vector<std::string> outputNames() const;
  void run(const NamedArrays& inputs);
  /// A copy of an output of the last run.
  Array output(size_t index) const;

 private:
  std::unique_ptr<kiln_context, void (*)(kiln_context*)> context_{nullptr, kiln_context_free};
};

}  // namespace kiln::tool
