// Imports If. A branch that is never taken need not be valid for the model's shapes.
#include <algorithm>
#include <span>

#include "lib/onnx/nodes/node_importer.h"

namespace kiln {
namespace {

const char* branchName(bool side) { return side ? "then_branch" : "else_branch"; }

void expectEqualRanks(const Graph& first, const Graph& second) {
  for (size_t i = 0; i < std::min(first.outputs().size(), second.outputs().size()); ++i) {
    const Tensor& one = *first.outputs()[i];
    const Tensor& other = *second.outputs()[i];
    if (one.rank() == other.rank()) continue;
    throw RanksDiffer("its branches give the shapes ", one.shape(), " and ", other.shape(),
                      ", and too many earlier tensors already vary in rank; fix its condition with "
                      "--input_shape or --bind");
  }
}

struct Branch {
  Graph* graph;
  ImportedList results;

  void setOutputs() const {
    Tensors outputs;
    for (const Imported& result : results) {
      result.mapped([&](Tensor* tensor) { return outputs.emplace_back(tensor); });
    }
    graph->setOutputs(outputs);
  }
};

/// Gives a result the same representation in both branches, so that their tensors correspond.
void matchForms(std::span<Branch> branches, size_t index) {
  const Imported& first = branches[0].results[index];
  const Imported& second = branches[1].results[index];
  if (!first.isSequence() || !second.isSequence()) {
    for (const Imported* result : {&first, &second}) result->asTensor();
    return;
  }
  if (!first.sliced && !second.sliced && first.asSequence().size() == second.asSequence().size()) return;
  const SequenceLayout layout = (second.sliced || !first.layout() ? second : first).layout().value();
  for (Branch& branch : branches) {
    GraphBuilder builder(*branch.graph, "");
    branch.results[index] = {.sliced = branch.results[index].laidOutLike(builder, layout)};
  }
}

}  // namespace

/// A run that takes the other branch is an error, which says `reason`.
ImportedList NodeImporter::importOnlyBranch(const NodeCall& call, bool side, const std::string& reason) {
  GraphBuilder builder(*call.scope.graph, call.node.name());
  Tensor* holds = side ? call.input(0).asTensor() : builder.add("Not", {call.input(0).asTensor()});
  const std::string message =
      concat("the If on ", quote(call.node.input(0)), " cannot take its ", branchName(!side), ": ", reason);
  ImportedList results = importBody(call, branchName(side), builder.graph(), {});
  for (Imported& result : results) {
    result =
        result.mapped([&](Tensor* x) { return builder.add("Require", {x, holds}, {{"message", message}}); });
  }
  return results;
}

ImportedList NodeImporter::importIf(const NodeCall& call) {
  Graph& outer = *call.scope.graph;
  Tensor* condition = call.input(0).asTensor();
  if (const auto known = scalarValue(condition)) return importBody(call, branchName(*known != 0), outer, {});
  if (const auto assumed = call.scope.assumptions.find(call.node.input(0));
      assumed != call.scope.assumptions.end())
    return importOnlyBranch(call, assumed->second,
                            "the nodes after it do not accept the rank of that branch's result");

  GraphBuilder builder(outer, call.node.name());
  if (!isStatic(condition->shape())) condition = asScalar(builder, condition);
  OpSpec spec{"If", {}, {}, call.outputNames, call.node.name()};
  const size_t knownProblems = problems_.size();
  std::vector<bool> failed;
  std::vector<Branch> branches;
  for (const bool side : {true, false}) {
    Graph& branch = outer.getIr().addGraph(outer.getIr().uniqueName(branchName(side)));
    spec.inputs = {condition};
    const ImportedList results = importBody(call, branchName(side), branch, {}, [&](Tensor* tensor) {
      if (tensor->facts().value) return branch.addWeight(*tensor->facts().value);
      spec.inputs.push_back(tensor);
      return branch.addParameter("", *tensor);
    });
    if (results.empty()) failed.push_back(side);
    branches.push_back({&branch, results});
    spec.attributes[branchName(side)] = &branch;
  }
  if (!failed.empty()) {
    // Unsupported features are reported now. Mismatched shapes are an error only if the branch is taken.
    const auto found = std::span(problems_).subspan(knownProblems);
    if (failed.size() == 2 || found.empty() || !std::ranges::all_of(found, &Problem::isOfShapes)) return {};
    const std::string reason = found[0].text;
    problems_.resize(knownProblems);
    return importOnlyBranch(call, !failed[0], reason);
  }
  ImportedList& results = branches[0].results;
  if (results.size() != branches[1].results.size())
    throw InputError("its branches give ", results.size(), " and ", branches[1].results.size(), " results");
  for (size_t i = 0; i < results.size(); ++i) matchForms(branches, i);
  for (const Branch& branch : branches) branch.setOutputs();
  expectEqualRanks(*branches[0].graph, *branches[1].graph);
  if (std::ranges::any_of(results, &Imported::isSequence)) spec.outputNames.clear();
  spec.outputNames.resize(branches[0].graph->outputs().size());
  if (spec.outputNames.empty()) return results;
  spec.attributes["captured"] = std::ssize(spec.inputs) - 1;
  auto output = outer.addOp(std::move(spec))->outputs().begin();
  for (Imported& result : results) result = result.mapped([&](Tensor*) { return *output++; });
  return results;
}

}  // namespace kiln
