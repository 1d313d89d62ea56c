#include "lib/bundle/merge.h"

#include <algorithm>

#include "kiln/support/error.h"

namespace kiln {
namespace {

template <typename Item>
void append(std::vector<Item>& whole, std::vector<Item>& part) {
  std::ranges::move(part, std::back_inserter(whole));
}

void rebase(Plan& plan, const Bundle& whole) {
  for (Port& input : plan.inputs) {
    if (input.defaultWeight) *input.defaultWeight += std::ssize(whole.weights);
  }
  for (Step& step : plan.steps) {
    if (step.kind == Step::Kind::Dispatch) step.kernel += std::ssize(whole.kernels);
    for (BufferRange& range : step.reads) {
      if (range.isWeight) range.index += std::ssize(whole.weights);
    }
  }
}

void rebase(Task& task, const Bundle& whole) {
  task.code += std::ssize(whole.kernels);
  for (auto* buffers : {&task.reads, &task.writes}) {
    for (TaskBuffer& buffer : *buffers) {
      if (buffer.kind == TaskBuffer::Kind::Storage) buffer.index += std::ssize(whole.storageBytes);
    }
  }
}

void addPrefix(std::vector<GraphCall>& calls, const std::string& prefix) {
  for (GraphCall& call : calls) {
    if (!call.callee.empty()) call.callee.insert(0, prefix);
    for (CallOperand& operand : call.operands) {
      if (operand.kind == CallOperand::Kind::Field) operand.text.insert(0, prefix);
    }
    addPrefix(call.body, prefix);
  }
}

}  // namespace

void merge(Bundle part, const std::string& prefix, Bundle& whole) {
  if (part.needs.subgroupSize != 0 && part.target != whole.target)
    throw InputError("it runs only on the target ", quote(part.target), "; make it again with --target ",
                     whole.target);
  for (Plan& plan : part.plans) {
    plan.name.insert(0, prefix);
    rebase(plan, whole);
  }
  for (Kernel& kernel : part.namedKernels) {
    kernel.signature.name.insert(0, prefix);
    for (Task& task : kernel.tasks) rebase(task, whole);
  }
  for (ComputeGraph& graph : part.graphs) {
    graph.signature.name.insert(0, prefix);
    addPrefix(graph.calls, prefix);
  }
  for (Field& field : part.fields) {
    field.name.insert(0, prefix);
    field.storage += std::ssize(whole.storageBytes);
  }
  for (const auto& [name, bytes] : part.blobs) {
    if (whole.blobs.emplace(name, bytes).first->second.view() != bytes.view())
      throw InputError("two different blobs are named ", quote(name), "; rename one");
  }
  for (const auto& [key, value] : part.metadata) {
    if (whole.metadata.emplace(key, value).first->second != value && !part.plans.empty())
      whole.metadata[concat(part.plans[0].name, '/', key)] = value;
  }
  if (whole.plans.empty()) whole.properties = part.properties;
  whole.needs.include(part.needs);
  append(whole.kernels, part.kernels);
  append(whole.weights, part.weights);
  append(whole.plans, part.plans);
  append(whole.namedKernels, part.namedKernels);
  append(whole.graphs, part.graphs);
  append(whole.storageBytes, part.storageBytes);
  append(whole.fields, part.fields);
  checkNamesDiffer(whole);
}

void checkNamesDiffer(const Bundle& bundle) {
  std::set<std::string> names;
  const auto add = [&](const std::string& name, const char* kinds) {
    if (!names.insert(name).second) {
      throw InputError("two ", kinds, " are named ", quote(name),
                       "; rename one, or give an import a prefix in a description");
    }
  };
  for (const Signature& signature : bundle.signatures()) add(signature.name, "models, kernels or graphs");
  names.clear();
  for (const Field& field : bundle.fields) add(field.name, "fields");
}

}  // namespace kiln
