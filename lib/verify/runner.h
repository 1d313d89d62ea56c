// Runs bundles on a device, through the runtime's C API as an application would.
#pragma once

#include <memory>

#include "kiln/runtime.h"
#include "lib/support/listener.h"
#include "lib/verify/samples.h"

namespace kiln {

/// Turns a failure of the runtime into an Error.
void throwIfFailed(kiln_status status);
kiln_device_info describeDevice(size_t index);
/// Returns the targets whose bundles the device can run, the best first.
std::vector<std::string> targetsOf(size_t device);
/// Replaces "native" with the device's best target, and leaves out any name that is repeated.
std::vector<std::string> resolveTargets(const std::vector<std::string>& names, size_t device,
                                        const MessageSink& inform);
/// Returns the line that tells the user which device is used.
std::string deviceNotice(size_t index);

/// One model of a bundle, loaded on a device. An empty `model` stands for the bundle's first.
class Runner {
 public:
  Runner(const std::string& path, size_t device, const std::string& model);
  Runner(const Bundle& bundle, size_t device, const std::string& model = "");

  kiln_context* context() const { return context_.get(); }
  /// The target of the variant that the runtime chose.
  const std::string& target() const { return target_; }
  std::vector<std::string> inputNames() const;
  std::vector<std::string> outputNames() const;
  void resetState() const { throwIfFailed(kiln_context_reset_state(context())); }
  void run(const NamedArrays& inputs);
  /// Repeats the last run, and returns the milliseconds that each step took.
  std::vector<double> profile() const;
  /// Returns a copy of an output of the last run.
  Array output(size_t index) const;

 private:
  void open(size_t index, const std::string& model,
            const std::function<kiln_status(kiln_device*, kiln_module**)>& load);

  std::unique_ptr<kiln_context, void (*)(kiln_context*)> context_{nullptr, kiln_context_free};
  std::string target_;
};

double timeInMilliseconds(const std::function<void()>& action);

}  // namespace kiln
