// If. A branch that is never taken need not even make sense for the model's shapes.
#include <algorithm>
#include <span>

#include "kiln/onnx/node_importer.h"

namespace kiln {
namespace {

const char* branchName(bool side) { return side ? "then_branch" : "else_branch"; }

void expectEqualRanks(const Graph& first, const Graph& second) {
  for (size_t i = 0; i < std::min(first.outputs().size(), second.outputs().size()); ++i) {
    const Tensor& one = *first.outputs()[i];
    const Tensor& other = *second.outputs()[i];
    if (one.rank() == other.rank()) continue;
    throw RanksDiffer(
        "its branches give the shapes ", one.shape(), " and ", other.shape(),
        ", and too many ranks vary before it; settle its condition with --input_shape or --bind");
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
                            "the nodes after it do not take the rank of that branch's result");

  GraphBuilder builder(outer, call.node.name());
  if (!isStatic(condition->shape())) condition = asScalar(builder, condition);
  OpSpec spec{"If", {}, {}, call.outputNames, call.node.name()};
  const size_t knownProblems = problems_.size();
  std::vector<bool> failed;
  for (const bool side : {true, false}) {
    Graph& branch = outer.getIr().addGraph(outer.getIr().uniqueName(branchName(side)));
    spec.inputs = {condition};
    const ImportedList results = importBody(call, branchName(side), branch, {}, [&](Tensor* tensor) {
      if (tensor->facts().value) return branch.addWeight(*tensor->facts().value);
      spec.inputs.push_back(tensor);
      return branch.addParameter("", *tensor);
    });
    if (results.empty()) failed.push_back(side);
    branch.setOutputs(toTensors(results));
    spec.attributes[branchName(side)] = &branch;
    spec.outputNames.resize(results.size());
  }
  if (!failed.empty()) {
    // What kiln lacks is reported now. Shapes that do not fit are an error only if the branch is taken.
    const auto found = std::span(problems_).subspan(knownProblems);
    if (failed.size() == 2 || found.empty() || !std::ranges::all_of(found, &Problem::isOfShapes)) return {};
    const std::string reason = found[0].text;
    problems_.resize(knownProblems);
    return importOnlyBranch(call, !failed[0], reason);
  }
  expectEqualRanks(*spec.attributes.get<Graph*>("then_branch"), *spec.attributes.get<Graph*>("else_branch"));
  spec.attributes["captured"] = std::ssize(spec.inputs) - 1;
  return toImported(outer.addOp(std::move(spec))->outputs());
}

}  // namespace kiln
