#include "lib/compiler/size_bounds.h"

#include "lib/expr/named_sizes.h"
#include "lib/expr/size_names.h"

namespace kiln {
namespace {

std::set<std::string> sizesOfInputs(const Graph& graph) {
  std::set<std::string> names;
  for (const Tensor* input : graph.inputs()) {
    for (const Expr& dimension : input->shape())
      forEachVariable(dimension, [&](const Atom& size) { names.insert(size.name); });
  }
  return names;
}

}  // namespace

ImportOptions boundedImportOptions(const CompileOptions& options) {
  ImportOptions import = options.import;
  for (const auto& [name, largest] : options.largestSizes) {
    const int64_t typical = import.typicalSizes.emplace(name, std::min(largest, usualSize)).first->second;
    if (typical > largest)
      throw UsageError("--typical_size ", name, '=', typical, " is over --max_size ", name, '=', largest,
                       "; change one");
  }
  return import;
}

void checkSizeNames(const Graph& graph, const CompileOptions& options) {
  std::set<std::string> hints;
  for (const std::string& name : sizesOfInputs(graph)) hints.insert(hintOf(name));
  const auto check = [&](const char* flag, const SizeValues& sizes) {
    for (const auto& [name, value] : sizes) {
      if (hints.contains(name)) continue;
      throw UsageError(flag, ": the inputs have no dynamic dimension ", quote(name), ". ",
                       hints.empty() ? "They are all static, so leave it out."
                                     : suggestName(name, {hints.begin(), hints.end()}));
    }
  };
  check("--typical_size", options.import.typicalSizes);
  check("--max_size", options.largestSizes);
}

void requireLargestSizes(const Graph& graph, const SizeValues& largest, Plan& plan) {
  for (const std::string& name : sizesOfInputs(graph)) {
    const auto bound = largest.find(hintOf(name));
    if (bound == largest.end()) continue;
    plan.requirements.push_back({bound->second - Expr::size(name), concat("it was converted with --max_size ",
                                                                          bound->first, '=', bound->second)});
  }
}

}  // namespace kiln
