#include <nlohmann/json.hpp>

#include "kiln/bundle/bundle.h"
#include "kiln/bundle/manifest.h"
#include "kiln/bundle/zip.h"
#include "kiln/support/error.h"

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;

Json encode(const Expr& expr);
Json encode(const BufferRange& range);
Json encode(const Step& step);
Json encode(const State& state);
Json encode(const Port& port);
Json encode(const Requirement& requirement);
Json encode(const Plan& plan);

template <typename List>
Json encodeAll(const List& items, Json list = Json::array()) {
  for (const auto& item : items) list.push_back(encode(item));
  return list;
}

Json encodeAtom(const Atom& atom) {
  if (atom.kind == Atom::Kind::Size) return atom.name;
  for (const auto& [kind, name] : manifest::operations) {
    if (kind == atom.kind) return encodeAll(atom.operands, Json::array({name}));
  }
  throw InternalError("the index ", quote(atom.name), " has leaked into the plan");
}

Json encode(const Expr& expr) {
  if (expr.isConstant()) return expr.constant();
  const auto unwrap = [](const Json& call) { return call.size() == 2 ? call[1] : call; };
  Json sum = Json::array({"+"});
  for (const Term& term : expr.terms()) {
    Json product = Json::array({"*"});
    if (term.coefficient != 1) product.push_back(term.coefficient);
    for (const AtomPointer& atom : term.factors) product.push_back(encodeAtom(*atom));
    sum.push_back(unwrap(product));
  }
  if (expr.constant() != 0) sum.push_back(expr.constant());
  return unwrap(sum);
}

Json encode(const BufferRange& range) {
  return {{range.isWeight ? "weight" : "tensor", range.index},
          {"offset", encode(range.offset)},
          {"bytes", encode(range.bytes)}};
}

Json encode(const Step& step) {
  Json json{{"kind", manifest::stepKinds.at(static_cast<size_t>(step.kind))}, {"label", step.label}};
  if (step.kind == Step::Kind::Dispatch) json["kernel"] = step.kernel;
  if (!step.reads.empty()) json["reads"] = encodeAll(step.reads);
  if (!step.writes.empty()) json["writes"] = encodeAll(step.writes);
  if (!step.names.empty()) json["names"] = step.names;
  if (!step.sizes.empty()) json["sizes"] = encodeAll(step.sizes);
  if (step.kind == Step::Kind::Dispatch) json["grid"] = encodeAll(step.grid);
  if (step.kind == Step::Kind::Jump) json["target"] = step.target;
  return json;
}

Json encode(const State& state) {
  return {{"name", state.name},
          {"type", toString(state.type)},
          {"shape", encodeAll(state.shape)},
          {"next_shape", encodeAll(state.nextShape)},
          {"tensor", state.tensor}};
}

Json encode(const Port& port) {
  Json json{{"name", port.name},
            {"type", toString(port.type)},
            {"shape", encodeAll(port.shape)},
            {"tensor", port.tensor}};
  if (port.defaultWeight) json["default"] = {{"weight", *port.defaultWeight}, {"shape", port.defaultShape}};
  return json;
}

Json encode(const Requirement& requirement) {
  return {{"non_negative", encode(requirement.nonNegative)}, {"message", requirement.message}};
}

Json encode(const Plan& plan) {
  return {{"name", plan.name},
          {"inputs", encodeAll(plan.inputs)},
          {"outputs", encodeAll(plan.outputs)},
          {"states", encodeAll(plan.states)},
          {"requirements", encodeAll(plan.requirements)},
          {"tensor_bytes", encodeAll(plan.tensorBytes)},
          {"steps", encodeAll(plan.steps)}};
}

}  // namespace

void writeBundle(const Bundle& bundle, const ByteSink& sink) {
  std::vector<ZipEntry> entries{{manifest::fileName, {}}};
  Json kernels = Json::array();
  for (const KernelCode& kernel : bundle.kernels) {
    const std::string stem = concat("kernels/", kernels.size(), '_', kernel.schedule);
    if (!kernel.source.empty()) entries.push_back({stem + ".comp", {Buffer(kernel.source)}});
    entries.push_back({stem + ".spv", {kernel.spirv}});
    kernels.push_back({{"file", entries.back().name},
                       {"schedule", kernel.schedule},
                       {"access", kernel.access == BufferAccess::Addresses ? "addresses" : "descriptors"},
                       {"buffers", kernel.bufferCount},
                       {"sizes", kernel.sizeCount}});
  }
  entries.push_back({manifest::weightsFileName, bundle.weights});
  Json weights = Json::array();
  size_t offset = 0;
  for (const Buffer& weight : bundle.weights) {
    weights.push_back({{"offset", offset}, {"bytes", weight.size()}});
    offset += weight.size();
  }
  const Json root{{"format", manifest::formatName},
                  {"format_version", bundleFormatVersion},
                  {"producer", bundle.producer},
                  {"target", bundle.target},
                  {"needs",
                   {{"features", bundle.needs.features},
                    {"limits", bundle.needs.limits},
                    {"subgroup_size", bundle.needs.subgroupSize}}},
                  {"kernels", kernels},
                  {"weights", weights},
                  {"models", encodeAll(bundle.plans)}};
  entries[0].pieces.emplace_back(root.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
  writeZip(entries, sink);
}

}  // namespace kiln
