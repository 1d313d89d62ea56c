// The options of a conversion. The command line, --config_yaml, kiln_compile, the help, shell completion and
// docs/options.md all come from this table.
#pragma once

#include "lib/config/settings.h"

namespace kiln {

/// What kiln does with an option that a PopRT script may pass.
enum class Support : uint8_t {
  Works,
  Always,    ///< It asks for what kiln does anyway, so it is accepted silently.
  NoEffect,  ///< It would not change any result, so it is accepted with a notice.
  Refused,   ///< It would change results or the interface, so it cannot be ignored.
};

struct Option {
  enum class Form : uint8_t {
    Switch,
    Value,        ///< If it is repeated, the last value counts.
    Names,        ///< Commas separate the names.
    Paths,        ///< Each word is one path.
    Assignments,  ///< Each is KEY=VALUE.
  };
  enum Trait : uint8_t {
    Brief = 1,     ///< The short help lists it.
    Shared = 2,    ///< It cannot differ between the models of a model_fusion list.
    Console = 4,   ///< It controls what the executable prints, so kiln_compile refuses it.
    Listable = 8,  ///< Its one value may be a list.
  };

  std::string name;
  Form form;
  std::string placeholder{};
  std::string meaning{};  ///< For a refused option, this is the alternative.
  int traits = 0;         ///< The bits of `Trait`.
  Words aliases{};
  std::string harmlessValue{};  ///< A refused option is accepted with this value.
  Support support = Support::Works;
  std::string group{};
};

const std::vector<Option>& optionTable();
/// Looks up a name or an alias, without dashes. Returns null if there is none.
const Option* findOption(const std::string& name);
/// Adds the dashes, as in "-i" or "--target".
std::string flagFor(const std::string& name);

}  // namespace kiln
