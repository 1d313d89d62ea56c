// --compiler_options. All throw UsageError.
#pragma once

#include "lib/compiler/options/options.h"
#include "lib/config/support.h"

namespace kiln {

struct CompilerOption {
  std::string key;
  Support support;
  std::string meaning{};
  void (*parse)(const std::string& value, CompilerOptions& options) = nullptr;
};

const std::vector<CompilerOption>& compilerOptionTable();

/// `key=value` words, as `regroupAssignments` gives them. `ignored` gains the keys that have no effect.
CompilerOptions parseCompilerOptions(const Strings& words, Strings& ignored);
/// Those of PopART's session options that are compiler options too, in either spelling, as such words.
Strings translateSessionOptions(const Strings& words, Strings& ignored);

}  // namespace kiln
