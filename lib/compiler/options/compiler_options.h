// The keys of --compiler_options. Every error is a UsageError.
#pragma once

#include "lib/compiler/options/options.h"

namespace kiln {

struct CompilerOption {
  std::string key;
  std::string meaning{};  ///< It is empty for an option of PopRT's that has no effect.
  /// An option without a parser is accepted with a notice.
  void (*parse)(const std::string& value, JobOptions& options) = nullptr;
};

const std::vector<CompilerOption>& compilerOptionTable();

/// Parses `key=value` words, as `regroupAssignments` gives them. Adds the keys with no effect to `ignored`.
JobOptions parseCompilerOptions(const Strings& words, Strings& ignored);
/// Returns such words for those of PopART's session options that are also compiler options.
Strings translateSessionOptions(const Strings& words, Strings& ignored);

}  // namespace kiln
