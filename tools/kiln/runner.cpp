#include "kiln/tool/runner.h"

#include "kiln/support/error.h"
#include "kiln/tool/console.h"

namespace kiln::tool {
namespace {

using Strings = std::vector<std::string>;

Strings namesOf(const kiln_context* context, size_t count,
                kiln_status (*describe)(const kiln_context*, size_t, kiln_tensor*)) {
  Strings names;
  for (size_t i = 0; i < count; ++i) {
    kiln_tensor tensor{};
    check(describe(context, i, &tensor));
    names.emplace_back(tensor.name);
  }
  return names;
}

}  // namespace

void check(kiln_status status) {
  if (status != KILN_OK) throw Error(static_cast<ErrorKind>(status), kiln_last_error());
}

kiln_device_info describeDevice(size_t index) {
  kiln_device_info info{};
  check(kiln_device_describe(index, &info));
  return info;
}

Strings targetsOf(size_t device) {
  const char* targets = nullptr;
  check(kiln_device_targets(device, &targets));
  return split(targets, ' ');
}

std::string resolveTarget(const std::string& name) {
  if (name != "native") return name;
  const kiln_device_info device = describeDevice(0);
  std::string target = targetsOf(0)[0];
  logInfo(concat("the native target is ", target, ", for ",
                 device.is_fallback != 0 ? "the built-in lavapipe, " : "", device.name));
  return target;
}

Runner::Runner(const ExecutionArguments& arguments) {
  const size_t deviceIndex = arguments.device;
  const kiln_device_info info = describeDevice(deviceIndex);
  logInfo(concat(info.is_fallback != 0 && deviceIndex == 0
                     ? "no GPU found; falling back to the built-in lavapipe, "
                     : "running on ",
                 info.name));
  kiln_device* device = nullptr;
  check(kiln_device_open(deviceIndex, &device));
  const std::unique_ptr<kiln_device, void (*)(kiln_device*)> deviceOwner(device, kiln_device_free);
  kiln_module* module = nullptr;
  check(kiln_module_load(device, arguments.bundle.c_str(), &module));
  const std::unique_ptr<kiln_module, void (*)(kiln_module*)> moduleOwner(module, kiln_module_free);
  kiln_context* context = nullptr;
  check(kiln_context_create(module, arguments.model.empty() ? nullptr : arguments.model.c_str(), &context));
  context_.reset(context);
}

Strings Runner::inputNames() const {
  return namesOf(context(), kiln_context_input_count(context()), kiln_context_input);
}
Strings Runner::outputNames() const {
  return namesOf(context(), kiln_context_output_count(context()), kiln_context_output);
}

void Runner::run(const NamedArrays& inputs) {
  std::vector<kiln_tensor> tensors;
  for (const auto& [name, array] : inputs) {
    tensors.push_back({name.c_str(), static_cast<int32_t>(array.type()), array.shape().size(),
                       array.shape().data(), array.bytes().data(), array.bytes().size()});
  }
  check(kiln_context_run(context_.get(), tensors.data(), tensors.size()));
}

Array Runner::output(size_t index) const {
  kiln_tensor tensor{};
  check(kiln_context_output(context(), index, &tensor));
  return {elementTypeOfCode(tensor.type),
          {tensor.shape, tensor.shape + tensor.rank},
          Buffer(std::string(static_cast<const char*>(tensor.data), tensor.bytes))};
}

}  // namespace kiln::tool
