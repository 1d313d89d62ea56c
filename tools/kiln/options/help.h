// What kiln says about its own options.
#pragma once

#include "tools/kiln/commands/commands.h"

namespace kiln::tool {

struct Subcommand {
  std::string name;
  std::string meaning;
  Words flags;
};

/// The common options, or all of them.
std::string helpText(const std::vector<Subcommand>& subcommands, bool isComplete);
/// The whole of docs/options.md.
std::string optionsPage();
/// For bash or zsh. Throws UsageError for another shell.
std::string completionScript(const std::string& shell, const std::vector<Subcommand>& subcommands);

}  // namespace kiln::tool
