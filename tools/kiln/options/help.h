// What kiln says about its own options.
#pragma once

#include "lib/config/settings.h"

namespace kiln::tool {

struct Subcommand {
  std::string name;
  std::string meaning;
  Words flags;
};

/// Lists the common options, or all of them.
std::string helpText(const std::vector<Subcommand>& subcommands, bool isComplete);
/// Returns the whole of docs/options.md.
std::string optionsPage();
/// Throws UsageError unless the shell is bash or zsh.
std::string completionScript(const std::string& shell, const std::vector<Subcommand>& subcommands);

}  // namespace kiln::tool
