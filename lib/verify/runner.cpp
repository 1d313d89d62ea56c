#include "lib/verify/runner.h"

#include <algorithm>
#include <chrono>

#include "kiln/support/error.h"

namespace kiln {
namespace {

using Strings = std::vector<std::string>;

aot::Module loadFromMemory(const aot::Device& device, const Bundle& bundle) {
  std::string bytes;
  writeBundle(bundle, [&](std::string_view piece) { bytes += piece; });
  return createHandle<aot::Module>(kiln_module_load_memory, device.get(), bytes.data(), bytes.size());
}

/// Each dimension of the result is a constant or a single size.
Signature signatureOf(const aot::Function& function) {
  const kiln_signature given = function.signature();
  Signature signature{static_cast<FunctionKind>(given.kind), given.name};
  for (size_t position = 0; position < given.parameter_count + given.result_count; ++position) {
    const bool isResult = position >= given.parameter_count;
    const kiln_parameter& source =
        isResult ? given.results[position - given.parameter_count] : given.parameters[position];
    Shape shape;
    for (size_t axis = 0; axis < source.rank; ++axis) {
      const char* name = kiln_function_dimension_name(function.get(), position, axis);
      shape.push_back(source.shape[axis] >= 0 ? Expr(source.shape[axis])
                                              : Expr::size(name ? name : concat(source.name, "_dim", axis)));
    }
    (isResult ? signature.results : signature.parameters)
        .push_back({source.name, elementTypeOfCode(source.type), shape, static_cast<Passing>(source.passing),
                    source.is_optional != 0});
  }
  return signature;
}

aot::Function functionNamed(const aot::Module& module, const std::string& name) {
  if (!name.empty())
    return createHandle<aot::Function>(kiln_module_find_function, module.get(), name.c_str());
  const std::vector<aot::Function> functions = module.functions();
  if (functions.size() == 1 || (!functions.empty() && functions[0].signature().kind == KILN_MODEL))
    return functions[0];
  Strings names;
  for (const aot::Function& function : functions) names.emplace_back(function.signature().name);
  throw UsageError("the bundle has no model; choose one of its kernels and graphs with --function: ",
                   join(names));
}

}  // namespace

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

size_t deviceForTarget(const std::string& target, size_t device) {
  if (device == 0) throwIfFailed(kiln_device_for_target(target.c_str(), &device));
  return device;
}

size_t deviceForBundle(const std::string& path, size_t device) {
  if (device == 0) throwIfFailed(kiln_device_for_bundle(path.c_str(), &device));
  return device;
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

Runner::Runner(const std::string& path, size_t device, const std::string& name)
    : device_(createHandle<aot::Device>(kiln_device_open, device)),
      module_(createHandle<aot::Module>(kiln_module_load, device_.get(), path.c_str())) {
  choose(name);
}

Runner::Runner(const Bundle& bundle, size_t device, const std::string& name)
    : device_(createHandle<aot::Device>(
          kiln_device_open, bundle.variants.empty() ? deviceForTarget(bundle.target, device) : device)),
      module_(loadFromMemory(device_, bundle)) {
  choose(name);
}

void Runner::choose(const std::string& name) {
  const aot::Function function = functionNamed(module_, name);
  signature_ = signatureOf(function);
  if (signature_.kind == FunctionKind::Model) {
    context_ = createHandle<aot::Context>(kiln_context_create, module_.get(), signature_.name.c_str());
  } else {
    launcher_.emplace(device_, function, signature_);
  }
}

Strings Runner::outputNames() const {
  return launcher_ ? launcher_->outputNames() : namesOf(signature_.results);
}

void Runner::run(const NamedArrays& inputs) {
  if (launcher_) return launcher_->run(inputs);
  std::vector<kiln_tensor> tensors;
  for (const auto& [name, array] : inputs) tensors.push_back(asTensor(name, array));
  throwIfFailed(kiln_context_run(context(), tensors.data(), tensors.size()));
}

std::vector<double> Runner::profile() const {
  std::vector<double> times(kiln_context_step_count(context()));
  throwIfFailed(kiln_context_profile(context(), times.data(), times.size()));
  return times;
}

Array Runner::output(size_t index) const {
  if (launcher_) return launcher_->output(index);
  kiln_tensor tensor{};
  throwIfFailed(kiln_context_output(context(), index, &tensor));
  return copyOf(tensor);
}

double timeInMilliseconds(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace kiln
