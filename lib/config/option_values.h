#pragma once

#include <map>
#include <optional>

#include "lib/config/option_table.h"

namespace kiln {

/// The values that a command line or a file gives to options. Every error is a UsageError naming the flag.
class OptionValues {
 public:
  /// Takes the words as the user typed them.
  void set(const Option& option, const Words& words);
  /// Applies the values of `later`. Assignments are merged by key, and other values are replaced.
  void overrideWith(const OptionValues& later);

  /// A switch that is set to false counts as absent.
  bool has(const std::string& name) const;
  /// The list is empty if the option is absent.
  const Words& words(const std::string& name) const;
  std::string text(const std::string& name, const std::string& fallback = "") const;
  std::optional<int64_t> wholeNumber(const std::string& name, int64_t least, int64_t most = INT64_MAX) const;
  /// Parses a number that must not be negative.
  std::optional<double> amount(const std::string& name) const;

 private:
  std::map<std::string, Words> values_;
};

}  // namespace kiln
