#include "lib/verify/runner.h"

#include <algorithm>
#include <chrono>

#include "lib/config/assignments.h"
#include "lib/onnx/tensor_file.h"
#include "tools/kiln/console.h"

namespace kiln::tool {
namespace {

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

std::string resolveTarget(const std::string& name, size_t index) {
  if (name != "native") return name;
  const kiln_device_info device = describeDevice(index);
  std::string target = targetsOf(index)[0];
  logInfo(concat("the native target is ", target, ", for ",
                 device.is_fallback != 0 ? "the built-in lavapipe, " : "", device.name));
  return target;
}

void announceDevice(size_t index) {
  const kiln_device_info info = describeDevice(index);
  logInfo(concat(info.is_fallback != 0 && index == 0 ? "no GPU found; falling back to the built-in lavapipe, "
                                                     : "running on ",
                 info.name));
}

Runner::Runner(const ExecutionArguments& arguments) {
  announceDevice(arguments.device);
  open(arguments.device, arguments.model.empty() ? nullptr : arguments.model.c_str(),
       [&](kiln_device* device, kiln_module** module) {
         return kiln_module_load(device, arguments.bundle.c_str(), module);
       });
}

Runner::Runner(const Bundle& bundle, size_t device, const char* model) {
  std::string bytes;
  writeBundle(bundle, [&](std::string_view piece) { bytes += piece; });
  open(device, model, [&](kiln_device* opened, kiln_module** module) {
    return kiln_module_load_memory(opened, bytes.data(), bytes.size(), module);
  });
}

void Runner::open(size_t index, const char* model,
                  const std::function<kiln_status(kiln_device*, kiln_module**)>& load) {
  kiln_device* device = nullptr;
  check(kiln_device_open(index, &device));
  const std::unique_ptr<kiln_device, void (*)(kiln_device*)> deviceOwner(device, kiln_device_free);
  kiln_module* module = nullptr;
  check(load(device, &module));
  const std::unique_ptr<kiln_module, void (*)(kiln_module*)> moduleOwner(module, kiln_module_free);
  kiln_context* context = nullptr;
  check(kiln_context_create(module, model, &context));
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

std::vector<double> Runner::profile(size_t stepCount) const {
  std::vector<double> times(stepCount);
  check(kiln_context_profile(context(), times.data(), times.size()));
  return times;
}

Array Runner::output(size_t index) const {
  kiln_tensor tensor{};
  check(kiln_context_output(context(), index, &tensor));
  return {elementTypeOfCode(tensor.type),
          {tensor.shape, tensor.shape + tensor.rank},
          Buffer(std::string(static_cast<const char*>(tensor.data), tensor.bytes))};
}

std::vector<NamedArrays> runSamples(const Bundle& bundle, size_t device,
                                    const std::vector<NamedArrays>& samples) {
  Runner runner(bundle, device);
  const Strings names = runner.outputNames();
  std::vector<NamedArrays> results;
  for (const NamedArrays& sample : samples) {
    check(kiln_context_reset_state(runner.context()));
    runner.run(sample);
    NamedArrays& outputs = results.emplace_back();
    for (size_t i = 0; i < names.size(); ++i) outputs.emplace(names[i], runner.output(i));
  }
  return results;
}

double timeInMilliseconds(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

LoadedModel loadModel(const Bundle& bundle, size_t device, const NamedArrays& inputs) {
  const auto runner = std::make_shared<Runner>(bundle, device);
  runner->run(inputs);
  LoadedModel model;
  for (size_t i = 0; i < bundle.plans[0].outputs.size(); ++i) model.outputs.push_back(runner->output(i));
  model.time = [runner, inputs] {
    check(kiln_context_reset_state(runner->context()));
    return timeInMilliseconds([&] { runner->run(inputs); });
  };
  model.profile = [runner, steps = bundle.plans[0].steps.size()] { return runner->profile(steps); };
  return model;
}

TensorSet readInputs(const ExecutionArguments& arguments, const Words& names) {
  TensorSet inputs = arguments.inputDirectory.empty()
                         ? TensorSet()
                         : readTensorFolder(arguments.inputDirectory, "input", names);
  for (const std::string& word : arguments.inputs) {
    const auto [name, path] = parseAssignment(word, "--input");
    if (std::ranges::count(names, name) == 0)
      throw UsageError("--input: the model has no input ", quote(name), ". ", suggestName(name, names));
    inputs.arrays.insert_or_assign(name, readTensorFile(path).data);
    inputs.isNpy = !path.ends_with(".pb");
  }
  return inputs;
}

}  // namespace kiln::tool
