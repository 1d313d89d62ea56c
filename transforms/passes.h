// Passes: the patterns, and the work on whole graphs that runs between them. All are switched by name.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// Departures from the defaults.
using PassSwitches = std::map<std::string, bool>;

/// A pass that only the export goes through, since folding would undo it.
inline constexpr const char* periodicFolding = "fold_periodic_initializer";

struct PassDescription {
  enum class State : uint8_t { On, Off, Always };
  std::string name;
  State state;
};

/// Those of plugins too, once they are loaded.
std::vector<PassDescription> describePasses();
/// Throws UsageError for an unknown name, or for skipping what is always done.
void checkSwitches(const PassSwitches& switches);

/// Runs the passes on every graph until none changes anything. Returns those that did, in the order in which
/// they first did.
Strings simplify(Ir& ir, const PassSwitches& switches);
/// Only the passes on whole graphs: folding, merging duplicates and pruning.
void tidy(Ir& ir, const PassSwitches& switches);

}  // namespace kiln
