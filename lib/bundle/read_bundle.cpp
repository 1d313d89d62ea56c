#include <algorithm>

#include "kiln/bundle/decode.h"
#include "kiln/bundle/json_document.h"
#include "kiln/bundle/zip.h"
#include "kiln/support/error.h"

namespace kiln {
namespace {

using namespace manifest;
using Entries = std::map<std::string, Buffer>;

Buffer entryNamed(const Entries& entries, const std::string& name) {
  const auto found = entries.find(name);
  if (found == entries.end()) throw InputError("it holds no ", quote(name));
  return found->second;
}

std::vector<BufferRange> decodeRanges(const Json& list, const Bundle& bundle, const Plan& plan) {
  std::vector<BufferRange> ranges;
  for (const Json& json : list) {
    const bool isWeight = json.contains("weight");
    const int64_t index = isWeight ? indexBelow(json.at("weight"), bundle.weights.size(), "weight")
                                   : indexBelow(json.at("tensor"), plan.tensorBytes.size(), "tensor");
    ranges.push_back({isWeight, index, decodeExpr(json.at("offset")), decodeExpr(json.at("bytes"))});
  }
  return ranges;
}

bool isWellFormed(const Step& step, const Bundle& bundle) {
  switch (step.kind) {
    case Step::Kind::Dispatch:
      return std::ssize(step.reads) + std::ssize(step.writes) == bundle.kernels[step.kernel].bufferCount &&
             std::ssize(step.sizes) == bundle.kernels[step.kernel].sizeCount &&
             !bundle.kernels[step.kernel].hasUniform;
    case Step::Kind::Copy:
      return step.reads.size() == 1 && step.writes.size() == 1 && step.reads[0].bytes == step.writes[0].bytes;
    case Step::Kind::Read: return step.reads.size() == 1 && step.reads[0].bytes == 4 * std::ssize(step.names);
    case Step::Kind::Set: return step.names.size() == step.sizes.size();
    default: return step.sizes.size() == 1;
  }
}

Step decodeStep(const Json& json, const Bundle& bundle, const Plan& plan, size_t stepCount) {
  const Json none = Json::array();
  const auto list = [&](const char* key) -> const Json& { return json.contains(key) ? json.at(key) : none; };
  Step step{static_cast<Step::Kind>(positionIn(stepKinds, json.at("kind"))),
            json.at("label").get<std::string>(), decodeRanges(list("reads"), bundle, plan),
            decodeRanges(list("writes"), bundle, plan), decodeExprs(list("sizes"))};
  list("names").get_to(step.names);
  if (json.contains("operations")) step.operations = decodeExpr(json.at("operations"));
  if (json.contains("traffic")) step.traffic = decodeExpr(json.at("traffic"));
  if (step.kind == Step::Kind::Jump) step.target = indexBelow(json.at("target"), stepCount + 1, "step");
  if (step.kind == Step::Kind::Dispatch) {
    step.kernel = indexBelow(json.at("kernel"), bundle.kernels.size(), "kernel");
    for (size_t axis = 0; axis < step.grid.size(); ++axis)
      step.grid[axis] = decodeExpr(json.at("grid").at(axis));
  }
  if (!isWellFormed(step, bundle) || std::ranges::any_of(step.writes, &BufferRange::isWeight)) {
    throw InputError("the step ", quote(step.label), " has the wrong operands");
  }
  return step;
}

Port decodePort(const Json& json, const Bundle& bundle, const Plan& plan) {
  Port port{json.at("name").get<std::string>(), decodeType(json.at("type")), decodeExprs(json.at("shape")),
            indexBelow(json.at("tensor"), plan.tensorBytes.size(), "tensor")};
  if (json.contains("default")) {
    port.defaultWeight = indexBelow(json.at("default").at("weight"), bundle.weights.size(), "weight");
    json.at("default").at("shape").get_to(port.defaultShape);
  }
  if (json.contains("rank")) port.rank = decodeExpr(json.at("rank"));
  return port;
}

Plan decodePlan(const Json& json, const Bundle& bundle) {
  Plan plan;
  plan.name = json.at("name").get<std::string>();
  plan.tensorBytes = decodeExprs(json.at("tensor_bytes"));
  for (const Json& port : json.at("inputs")) plan.inputs.push_back(decodePort(port, bundle, plan));
  for (const Json& port : json.at("outputs")) plan.outputs.push_back(decodePort(port, bundle, plan));
  for (const Json& item : json.at("requirements")) {
    plan.requirements.push_back({decodeExpr(item.at("non_negative")), item.at("message").get<std::string>()});
  }
  for (const Json& step : json.at("steps"))
    plan.steps.push_back(decodeStep(step, bundle, plan, json.at("steps").size()));
  for (const Json& state : json.at("states")) {
    const Port port = decodePort(state, bundle, plan);
    plan.states.push_back(
        {port.name, port.type, port.shape, decodeExprs(state.at("next_shape")), port.tensor});
    if (plan.states.back().nextShape.size() != port.shape.size())
      throw InputError("the state ", quote(port.name), " changes its rank");
  }
  return plan;
}

DeviceNeeds decodeNeeds(const Json& json) {
  DeviceNeeds needs;
  json.at("features").get_to(needs.features);
  json.at("limits").get_to(needs.limits);
  json.at("subgroup_size").get_to(needs.subgroupSize);
  return needs;
}

MatrixCode decodeMatrixCode(const Json& json, const Entries& entries) {
  return {json.at("tile").get<std::array<int64_t, 3>>(), json.at("workgroup_size").get<uint16_t>(),
          decodeNeeds(json.at("needs")), entryNamed(entries, json.at("file").get<std::string>())};
}

Bundle decodeBundle(const Json& root, const Entries& entries) {
  Bundle bundle;
  bundle.producer = root.at("producer").get<std::string>();
  bundle.target = root.at("target").get<std::string>();
  bundle.needs = decodeNeeds(root.at("needs"));
  for (const Json& kernel : root.at("kernels")) {
    bundle.kernels.push_back({kernel.at("schedule").get<std::string>(),
                              kernel.at("access").get<std::string>() == "addresses"
                                  ? BufferAccess::Addresses
                                  : BufferAccess::Descriptors,
                              kernel.at("buffers").get<uint16_t>(), kernel.at("sizes").get<uint16_t>(),
                              entryNamed(entries, kernel.at("file").get<std::string>())});
    KernelCode& code = bundle.kernels.back();
    if (kernel.contains("bindings")) kernel.at("bindings").get_to(code.bindings);
    code.hasUniform = kernel.contains("has_uniform");
    code.bindsResult = kernel.contains("binds_result");
    if (code.bindsResult && (code.access != BufferAccess::Addresses || code.bufferCount == 0))
      throw InputError("a kernel binds a result that it does not have");
    if (kernel.contains("with_matrices"))
      code.withMatrices = decodeMatrixCode(kernel.at("with_matrices"), entries);
    if (!code.bindings.empty() && std::ssize(code.bindings) != code.bufferCount)
      throw InputError("a kernel has the wrong number of bindings");
  }
  const Buffer weights = entryNamed(entries, weightsFileName);
  for (const Json& weight : root.at("weights")) {
    bundle.weights.push_back(
        weights.slice(weight.at("offset").get<size_t>(), weight.at("bytes").get<size_t>()));
  }
  for (const auto& [name, bytes] : entries) {
    if (name.starts_with(blobFolder)) bundle.blobs[name.substr(std::string_view(blobFolder).size())] = bytes;
  }
  for (const Json& model : root.at("models")) bundle.plans.push_back(decodePlan(model, bundle));
  if (root.at("format_version").get<int64_t>() >= 2) {
    decodeFunctions(root, bundle);
  } else if (bundle.plans.empty()) {
    throw InputError("it holds no model");
  }
  return bundle;
}

}  // namespace

Bundle readBundle(const Buffer& file) {
  if (!isZip(file)) throw InputError("it is not a kiln bundle; make one with --export_bundle");
  const auto damaged = [](const std::exception& error) {
    return InputError("the bundle is damaged (", error.what(), "); copy or convert it again");
  };
  int64_t version = 0;
  try {
    const Entries entries = readZip(file);
    const JsonDocument document(entryNamed(entries, fileName).view());
    const Json& root = document.root();
    if (root.at("format").get<std::string>() != formatName) throw InputError("its manifest is not kiln's");
    version = root.at("format_version").get<int64_t>();
    if (version <= bundleFormatVersion) return decodeBundle(root, entries);
  } catch (const Json::exception& error) {
    throw damaged(error);
  } catch (const Error& error) {
    throw damaged(error);
  }
  throw InputError("the bundle has format version ", version, ", and this kiln reads up to ",
                   bundleFormatVersion, "; upgrade kiln");
}

}  // namespace kiln
