#include "transforms/passes.h"

#include <algorithm>
#include <array>

#include "kiln/ir/pattern.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

struct GraphPass {
  const char* name;
  bool (*run)(Graph&);
  const char* otherName = nullptr;
};

constexpr std::array graphPasses{
    GraphPass{"trace_folding", foldShapes},
    GraphPass{"eliminate_deadend", pruneOps},
    GraphPass{"constant_folding", foldConstants},
    GraphPass{"eliminate_duplicate_initializer", mergeDuplicateWeights, "remove_duplicated_initializer"},
    GraphPass{"eliminate_duplicate_nodes", mergeDuplicateOps},
};

/// This pass never counts as a change, because a pattern that fails to match may leave new weights each time.
constexpr const char* weightPruning = "eliminate_unused_initializer";

/// These are PopRT's names for work that the importer and the exporter always do.
constexpr std::array alwaysDone{"const_input_shape",    "extract_constant_to_initializer",
                                "final_check",          "move_subgraph_initializer",
                                "shape_inference",      "sort_graph",
                                "unique_name_for_nodes"};

bool isOn(const PassSwitches& switches, const char* name, bool fallback = true) {
  return name && switches.contains(name) ? switches.at(name) : fallback;
}

// Folding can make a value known and so reveal a mistake in the model, which must stay an InputError.
Strings runGraphPasses(Graph& graph, const PassSwitches& switches) {
  Strings applied;
  for (const GraphPass& pass : graphPasses) {
    if (!isOn(switches, pass.name) || !isOn(switches, pass.otherName)) continue;
    try {
      if (!pass.run(graph)) continue;
      if (pass.run != pruneOps) graph.verify();
    } catch (const Error& error) {
      throw error.within(concat("in the pass ", pass.name));
    }
    applied.emplace_back(pass.name);
  }
  return applied;
}

Strings runToFixedPoint(Ir& ir, const PassSwitches& switches, const std::vector<const Pattern*>& patterns) {
  constexpr int mostRounds = 50;
  Strings all;
  for (int round = 0;; ++round) {
    Strings applied;
    for (Graph* graph : ir.getAllGraphs()) {
      std::ranges::copy(runGraphPasses(*graph, switches), std::back_inserter(applied));
      std::ranges::copy(applyPatterns(*graph, patterns), std::back_inserter(applied));
      if (isOn(switches, weightPruning)) pruneWeights(*graph);
    }
    if (applied.empty()) return all;
    for (const std::string& name : applied) {
      if (std::ranges::count(all, name) == 0) all.push_back(name);
    }
    if (round == mostRounds)
      throw InternalError("the passes never converge; these keep applying: ", join(applied));
    if (ir.getAllGraphs().size() > 1) ir.verify();
  }
}

}  // namespace

std::vector<PassDescription> describePasses() {
  using enum PassDescription::State;
  registerBuiltinTransforms();
  std::vector<PassDescription> passes{
      {"remove_initializer_from_input", Off}, {periodicFolding, Off}, {weightPruning, On}};
  for (const char* name : alwaysDone) passes.push_back({name, Always});
  for (const GraphPass& pass : graphPasses) {
    passes.push_back({pass.name, On});
    if (pass.otherName) passes.push_back({pass.otherName, On});
  }
  for (const Pattern& pattern : registeredPatterns())
    passes.push_back({pattern.name, pattern.enabledByDefault ? On : Off});
  std::ranges::sort(passes, {}, &PassDescription::name);
  return passes;
}

void checkSwitches(const PassSwitches& switches) {
  Strings names;
  for (const PassDescription& pass : describePasses()) names.push_back(pass.name);
  for (const auto& [name, wanted] : switches) {
    if (std::ranges::count(names, name) == 0) {
      throw UsageError("there is no pass or pattern ", quote(name), ". ", suggestName(name, names),
                       " --list_all_passes shows them; a plugin's need --custom_library_so_paths.");
    }
    if (!wanted && std::ranges::count(alwaysDone, name) > 0) {
      throw UsageError("the pass ", quote(name), " is part of every conversion, and cannot be skipped");
    }
  }
}

Strings simplify(Ir& ir, const PassSwitches& switches) {
  // A plugin's patterns are tried first, so that they see an operator before a built-in one rewrites it.
  std::vector<const Pattern*> patterns;
  for (const Pattern& pattern : registeredPatterns()) {
    if (isOn(switches, pattern.name.c_str(), pattern.enabledByDefault)) patterns.push_back(&pattern);
  }
  std::ranges::stable_partition(patterns, [](const Pattern* pattern) { return !pattern->isBuiltIn; });
  return runToFixedPoint(ir, switches, patterns);
}

void tidy(Ir& ir, const PassSwitches& switches) { runToFixedPoint(ir, switches, {}); }

}  // namespace kiln
