#pragma once

#include <map>

#include "lib/config/option_table.h"

namespace kiln::tool {

/// What a command line or a file gives the options of the table. All throws are UsageErrors that name the
/// flag.
class OptionValues {
 public:
  /// `words` are as typed.
  void set(const Option& option, const Words& words);
  /// Takes on what `later` has. Assignments are merged by their keys, and anything else is replaced.
  void overrideWith(const OptionValues& later);

  /// A switch that is given as false is not.
  bool has(const std::string& name) const;
  /// None if it is not given.
  const Words& words(const std::string& name) const;
  std::string text(const std::string& name, const std::string& fallback = "") const;
  std::optional<int64_t> wholeNumber(const std::string& name, int64_t least, int64_t most = INT64_MAX) const;
  /// It must not be negative.
  std::optional<double> amount(const std::string& name) const;

 private:
  std::map<std::string, Words> values_;
};

}  // namespace kiln::tool
