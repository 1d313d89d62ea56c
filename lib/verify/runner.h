// The runtime, used through its C API as an application would use it.
#pragma once

#include <memory>

#include "kiln/runtime.h"
#include "lib/tune/tuner.h"
#include "tools/kiln/commands/commands.h"

namespace kiln::tool {

/// Throws the runtime's error.
void check(kiln_status status);
kiln_device_info describeDevice(size_t index);
/// The targets whose bundles the device can run, the best first.
std::vector<std::string> targetsOf(size_t device);
/// `name` itself, unless that is "native".
std::string resolveTarget(const std::string& name, size_t index = 0);

/// A bundle, loaded on a device.
class Runner {
 public:
  explicit Runner(const ExecutionArguments& arguments);
  /// By default, its first model.
  Runner(const Bundle& bundle, size_t device, const char* model = nullptr);

  kiln_context* context() const { return context_.get(); }
  std::vector<std::string> inputNames() const;
  std::vector<std::string> outputNames() const;
  void run(const NamedArrays& inputs);
  /// Runs again, and returns the milliseconds that each step took.
  std::vector<double> profile(size_t stepCount) const;
  /// A copy of an output of the last run.
  Array output(size_t index) const;

 private:
  void open(size_t index, const char* model,
            const std::function<kiln_status(kiln_device*, kiln_module**)>& load);

  std::unique_ptr<kiln_context, void (*)(kiln_context*)> context_{nullptr, kiln_context_free};
};

/// Says which device it is.
void announceDevice(size_t index);
/// For a check. See `Executor`.
std::vector<NamedArrays> runSamples(const Bundle& bundle, size_t device,
                                    const std::vector<NamedArrays>& samples);
/// For tuning. See `Loader`.
LoadedModel loadModel(const Bundle& bundle, size_t device, const NamedArrays& inputs);
double timeInMilliseconds(const std::function<void()>& action);
/// `--input_dir`, overridden by each `--input`.
TensorSet readInputs(const ExecutionArguments& arguments, const Words& names);

}  // namespace kiln::tool
