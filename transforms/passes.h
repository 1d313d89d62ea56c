// A pass is a pattern, or a whole-graph step that runs between patterns. Each is switched on or off by name.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// The passes that the user turned on or off, by name.
using PassSwitches = std::map<std::string, bool>;

/// This pass runs only on the export, because constant folding would undo it.
inline constexpr const char* periodicFolding = "fold_periodic_initializer";

struct PassDescription {
  enum class State : uint8_t { On, Off, Always };
  std::string name;
  State state;
};

/// Lists every pass, including those of the plugins that are loaded.
std::vector<PassDescription> describePasses();
/// Throws UsageError for an unknown name, or for skipping a pass that always runs.
void checkSwitches(const PassSwitches& switches);

/// Runs the passes on every graph until nothing changes. Returns the names of those that changed something,
/// in the order of their first change.
Strings simplify(Ir& ir, const PassSwitches& switches);
/// Runs only the whole-graph passes: folding, merging duplicates and pruning.
void tidy(Ir& ir, const PassSwitches& switches);

}  // namespace kiln
