#include "lib/report/describe.h"

#include <algorithm>

#include "lib/config/settings.h"
#include "lib/expr/size_names.h"
#include "lib/plan/memory_plan.h"
#include "lib/report/measure.h"
#include "lib/support/numbers.h"

namespace kiln {
namespace {

Json describePort(const std::string& name, const std::string& type, const Json& shape, bool hasDefault) {
  Json port{{"name", name}, {"type", type}, {"shape", shape}};
  if (hasDefault) port["has_default"] = true;
  return port;
}

Json describePorts(const std::vector<ModelOutline::Port>& ports) {
  Json list = Json::array();
  for (const ModelOutline::Port& port : ports) {
    Json shape = Json::array();
    for (const ExtentChoice& dimension : port.shape) {
      const auto* fixed = std::get_if<int64_t>(&dimension);
      const auto* name = std::get_if<std::string>(&dimension);
      shape.push_back(fixed ? Json(*fixed) : Json(name ? *name : "?"));
    }
    list.push_back(describePort(port.name, port.type, shape, port.hasDefault));
  }
  return list;
}

Json describePorts(const std::vector<Parameter>& ports) {
  Json list = Json::array();
  for (const Parameter& port : ports) {
    Json shape = Json::array();
    for (const Expr& dimension : port.shape)
      shape.push_back(dimension.isConstant() ? Json(dimension.constant()) : Json(declaredText(dimension)));
    list.push_back(describePort(port.name, toString(port.type), shape, port.isOptional));
    if (port.passing == Passing::Value) list.back()["is_value"] = true;
  }
  return list;
}

/// Returns text like "(x: float32[n], a: float32)".
std::string spell(const std::vector<Parameter>& parameters) {
  Strings parts;
  for (const Parameter& parameter : parameters) {
    const bool isValue = parameter.passing == Passing::Value;
    parts.push_back(concat(parameter.name, ": ", parameter.type,
                           isValue && parameter.shape.empty() ? "" : concat(parameter.shape),
                           isValue && !parameter.shape.empty() ? " by value" : ""));
  }
  return concat('(', join(parts), ')');
}

/// Returns nullopt if the plan has dynamic sizes and none are given.
std::optional<SizeValues> readSizes(const Plan& plan, const Strings& words) {
  if (words.empty()) return isStatic(plan.tensorBytes) ? std::optional(SizeValues()) : std::nullopt;
  const Strings names = sizeNamesOf(plan);
  SizeValues sizes;
  for (const std::string& word : words) {
    const size_t sign = word.rfind('=');
    const std::string name = word.substr(0, sign);
    const int64_t value = sign == std::string::npos ? -1 : wholeNumberIn(word.substr(sign + 1)).value_or(-1);
    if (value < 0 || value > Expr::largestSize)
      throw UsageError("--size: expected NAME=128, not ", quote(word));
    if (std::ranges::count(names, name) == 0 && std::ranges::count(names, name, hintOf) == 0)
      throw UsageError("--size: the model has no size ", quote(name), ". ", suggestName(name, names));
    sizes[name] = value;
  }
  for (const std::string& name : names) {
    const std::optional<int64_t> value = valueByHint(sizes, name);
    if (!value) throw UsageError("--size: ", quote(name), " needs a value too");
    sizes[name] = *value;
  }
  return sizes;
}

Json describePlan(const Plan& plan, const std::optional<SizeValues>& sizes) {
  Strings states;
  for (const State& state : plan.states) states.push_back(state.name);
  const auto memory = sizes ? std::optional(planMemory(plan, *sizes)) : std::nullopt;
  return {{"activation_bytes", memory ? Json(memory->arenaBytes) : Json("dynamic")},
          {"peak_live_bytes", memory ? Json(memory->liveBytes) : Json("dynamic")},
          {"inputs", describePorts(plan.signature().parameters)},
          {"outputs", describePorts(plan.signature().results)},
          {"states", states},
          {"waits", std::ranges::count(plan.steps, Step::Kind::Read, &Step::kind)}};
}

Json describeFunctions(const Bundle& bundle, bool isForJson) {
  Json functions = Json::array();
  for (const auto& [kind, name, parameters, results] : bundle.signatures()) {
    functions.push_back({{"kind", toString(kind)}, {"name", name}});
    if (isForJson) {
      functions.back().update(
          {{"parameters", describePorts(parameters)}, {"results", describePorts(results)}});
    } else {
      functions.back()["signature"] = spell(parameters) + (results.empty() ? "" : " -> " + spell(results));
    }
  }
  Json fields = Json::array();
  for (const Field& field : bundle.fields)
    fields.push_back(describePort(field.name, toString(field.type), field.shape, false));
  return {{"functions", functions}, {"fields", fields}};
}

/// The sizes are those of the first plan.
Json describeKernels(const Bundle& bundle, const SizeValues& sizes) {
  Json kernels = Json::array();
  for (const KernelCode& kernel : bundle.kernels)
    kernels.push_back({{"schedule", kernel.schedule}, {"dispatches", 0}, {"first_use", ""}});
  const auto count = [&](int64_t index, const std::string& label) {
    Json& kernel = kernels[index];
    if (kernel["dispatches"] == 0) kernel["first_use"] = label;
    kernel["dispatches"] = kernel["dispatches"].get<int64_t>() + 1;
  };
  for (const Plan& plan : bundle.plans) {
    for (const Step& step : plan.steps) {
      if (step.kind == Step::Kind::Dispatch && (&plan != bundle.plans.data() || !isSkipped(step, sizes)))
        count(step.kernel, step.label);
    }
  }
  for (const Kernel& kernel : bundle.namedKernels) {
    for (const Task& task : kernel.tasks) count(task.code, kernel.signature.name);
  }
  return kernels;
}

}  // namespace

Strings sizeNamesOf(const Plan& plan) {
  Strings names;
  for (const Expr& bytes : plan.tensorBytes) {
    forEachVariable(bytes, [&](const Atom& size) {
      if (!size.name.starts_with(lateMark) && std::ranges::count(names, size.name) == 0)
        names.push_back(size.name);
    });
  }
  return names;
}

std::string describeBytes(int64_t bytes) {
  const double kibibytes = static_cast<double>(bytes) / 1024;
  return kibibytes < 1024 ? withDecimals(kibibytes, 1) + " KiB" : withDecimals(kibibytes / 1024, 1) + " MiB";
}

Json describeModel(const ModelOutline& model) {
  return {{"kind", "model"},
          {"opset", model.opset},
          {"weight_elements", model.weightElements},
          {"inputs", describePorts(model.inputs)},
          {"outputs", describePorts(model.outputs)},
          {"operators", model.operatorCounts}};
}

Json describeBundle(const Bundle& bundle, const Strings& sizes, bool isForJson) {
  int64_t weightBytes = 0;
  for (const Weight& weight : bundle.weights) weightBytes += loadedBytes(weight);
  Json description{
      {"kind", "bundle"},
      {"producer", bundle.producer},
      {"target", bundle.target},
      {"features", bundle.needs.features},
      {"subgroup_size", bundle.needs.subgroupSize == 0 ? Json("any") : Json(bundle.needs.subgroupSize)},
      {"limits", bundle.needs.limits},
      {"weight_bytes", weightBytes}};
  for (const Bundle& variant : bundle.variants) description["other_targets"].push_back(variant.target);
  const auto values = bundle.plans.empty() ? std::nullopt : readSizes(bundle.plans[0], sizes);
  if (!bundle.plans.empty()) description.update(describePlan(bundle.plans[0], values));
  const bool isOneModel =
      bundle.plans.size() == 1 && bundle.signatures().size() == 1 && bundle.fields.empty();
  if (isForJson || !isOneModel) description.update(describeFunctions(bundle, isForJson));
  constexpr size_t mostShown = 80;
  for (const auto& [key, text] : bundle.metadata)
    description["metadata"][key] =
        isForJson ? text : quote(text.substr(0, mostShown)) + (text.size() > mostShown ? "..." : "");
  for (const auto& [name, bytes] : bundle.blobs) description["blobs"][name] = bytes.size();
  description["kernels"] = describeKernels(bundle, values.value_or(SizeValues()));
  return description;
}

}  // namespace kiln
