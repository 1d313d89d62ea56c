// The options of a conversion. Parsing, YAML, help, completion and docs/options.md all come from this table.
#pragma once

#include "lib/config/support.h"
#include "tools/kiln/commands/commands.h"

namespace kiln::tool {

struct Option {
  enum class Form : uint8_t {
    Switch,
    Value,        ///< the last one counts
    Names,        ///< with commas between them
    Paths,        ///< one in each word
    Assignments,  ///< KEY=VALUE
  };
  /// Bits
  enum Trait : uint8_t {
    Brief = 1,   ///< is in the short help
    Shared = 2,  ///< cannot differ between the models of a fusion
  };

  std::string name;
  Form form;
  std::string placeholder{};
  std::string meaning{};  ///< of one that is refused, the alternative
  int traits = 0;
  Words aliases{};
  std::string harmlessValue{};  ///< with which one that is refused is accepted
  Support support = Support::Works;
  std::string group{};
};

const std::vector<Option>& optionTable();
/// By name or alias, without dashes. Null if there is none.
const Option* findOption(const std::string& name);
/// Such as "-i" or "--target".
std::string flagFor(const std::string& name);

}  // namespace kiln::tool
