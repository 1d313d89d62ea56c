// Runs bundles on a device, through the runtime's C API as an application would.
#pragma once

#include "lib/support/listener.h"
#include "lib/verify/launcher.h"
#include "lib/verify/samples.h"

namespace kiln {

kiln_device_info describeDevice(size_t index);
/// Returns the targets whose bundles the device can run, the best first.
std::vector<std::string> targetsOf(size_t device);
/// Device 0 is the default, and stands for the first that has the right API. These return any other as it is.
size_t deviceForTarget(const std::string& target, size_t device);
size_t deviceForBundle(const std::string& path, size_t device);
/// Replaces "native" with the device's best target, and leaves out any name that is repeated.
std::vector<std::string> resolveTargets(const std::vector<std::string>& names, size_t device,
                                        const MessageSink& inform);
/// Returns the line that tells the user which device is used.
std::string deviceNotice(size_t index);

/// One model, kernel or graph of a bundle, loaded on a device. An empty `name` stands for the bundle's first
/// model, or for its only function.
class Runner {
 public:
  Runner(const std::string& path, size_t device, const std::string& name);
  Runner(const Bundle& bundle, size_t device, const std::string& name = "");

  const aot::Module& module() const { return module_; }
  /// The target of the variant that the runtime chose.
  std::string target() const { return module_.properties().at("target"); }
  const Signature& signature() const { return signature_; }
  /// Only a model has one.
  kiln_context* context() const { return context_ ? context_->get() : nullptr; }
  std::vector<std::string> inputNames() const { return namesOf(signature_.parameters); }
  /// The outputs of a kernel or a graph are its results, and then its ndarrays.
  std::vector<std::string> outputNames() const;
  void resetState() const { throwIfFailed(kiln_context_reset_state(context())); }
  void run(const NamedArrays& inputs);
  /// Repeats the last run of a model, and returns the milliseconds that each step took.
  std::vector<double> profile() const;
  /// Returns a copy of an output of the last run.
  Array output(size_t index) const;

 private:
  void choose(const std::string& name);

  aot::Device device_;
  aot::Module module_;
  Signature signature_;
  std::optional<aot::Context> context_;
  std::optional<Launcher> launcher_;
};

double timeInMilliseconds(const std::function<void()>& action);

}  // namespace kiln
