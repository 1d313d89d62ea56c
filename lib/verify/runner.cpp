#include "lib/verify/runner.h"

#include <algorithm>
#include <chrono>

#include "kiln/support/error.h"

namespace kiln {
namespace {

using Strings = std::vector<std::string>;

Strings tensorNames(const kiln_context* context, size_t count,
                    kiln_status (*describe)(const kiln_context*, size_t, kiln_tensor*)) {
  Strings names;
  for (size_t i = 0; i < count; ++i) {
    kiln_tensor tensor{};
    throwIfFailed(describe(context, i, &tensor));
    names.emplace_back(tensor.name);
  }
  return names;
}

}  // namespace

void throwIfFailed(kiln_status status) {
  if (status != KILN_OK) throw Error(static_cast<ErrorKind>(status), kiln_last_error());
}

kiln_device_info describeDevice(size_t index) {
  kiln_device_info info{};
  throwIfFailed(kiln_device_describe(index, &info));
  return info;
}

Strings targetsOf(size_t device) {
  const char* targets = nullptr;
  throwIfFailed(kiln_device_targets(device, &targets));
  return split(targets, ' ');
}

Strings resolveTargets(const Strings& names, size_t index, const MessageSink& inform) {
  Strings targets;
  for (std::string name : names) {
    if (name == "native") {
      const kiln_device_info device = describeDevice(index);
      name = targetsOf(index)[0];
      inform(concat("the native target is ", name, ", for ",
                    device.is_fallback != 0 ? "the built-in lavapipe, " : "", device.name));
    }
    if (std::ranges::count(targets, name) == 0) targets.push_back(name);
  }
  return targets;
}

std::string deviceNotice(size_t index) {
  const kiln_device_info info = describeDevice(index);
  const bool fallsBack = info.is_fallback != 0 && index == 0;
  return concat(fallsBack ? "no GPU found; falling back to the built-in lavapipe, " : "running on ",
                info.name);
}

Runner::Runner(const std::string& path, size_t device, const std::string& model) {
  open(device, model, [&](kiln_device* opened, kiln_module** module) {
    return kiln_module_load(opened, path.c_str(), module);
  });
}

Runner::Runner(const Bundle& bundle, size_t device, const std::string& model) {
  std::string bytes;
  writeBundle(bundle, [&](std::string_view piece) { bytes += piece; });
  open(device, model, [&](kiln_device* opened, kiln_module** module) {
    return kiln_module_load_memory(opened, bytes.data(), bytes.size(), module);
  });
}

void Runner::open(size_t index, const std::string& model,
                  const std::function<kiln_status(kiln_device*, kiln_module**)>& load) {
  kiln_device* device = nullptr;
  throwIfFailed(kiln_device_open(index, &device));
  const std::unique_ptr<kiln_device, void (*)(kiln_device*)> deviceOwner(device, kiln_device_free);
  kiln_module* module = nullptr;
  throwIfFailed(load(device, &module));
  const std::unique_ptr<kiln_module, void (*)(kiln_module*)> moduleOwner(module, kiln_module_free);
  kiln_entry target{};
  throwIfFailed(kiln_module_find_entry(module, KILN_PROPERTIES, "target", &target));
  target_ = target.data;
  kiln_context* context = nullptr;
  throwIfFailed(kiln_context_create(module, model.empty() ? nullptr : model.c_str(), &context));
  context_.reset(context);
}

Strings Runner::inputNames() const {
  return tensorNames(context(), kiln_context_input_count(context()), kiln_context_input);
}
Strings Runner::outputNames() const {
  return tensorNames(context(), kiln_context_output_count(context()), kiln_context_output);
}

void Runner::run(const NamedArrays& inputs) {
  std::vector<kiln_tensor> tensors;
  for (const auto& [name, array] : inputs) {
    tensors.push_back({name.c_str(), static_cast<int32_t>(array.type()), array.shape().size(),
                       array.shape().data(), array.bytes().data(), array.bytes().size()});
  }
  throwIfFailed(kiln_context_run(context_.get(), tensors.data(), tensors.size()));
}

std::vector<double> Runner::profile() const {
  std::vector<double> times(kiln_context_step_count(context()));
  throwIfFailed(kiln_context_profile(context(), times.data(), times.size()));
  return times;
}

Array Runner::output(size_t index) const {
  kiln_tensor tensor{};
  throwIfFailed(kiln_context_output(context(), index, &tensor));
  return {elementTypeOfCode(tensor.type),
          {tensor.shape, tensor.shape + tensor.rank},
          Buffer(std::string(static_cast<const char*>(tensor.data), tensor.bytes))};
}

double timeInMilliseconds(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace kiln
