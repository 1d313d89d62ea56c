// Settings as people type them, on the command line and in files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln {

/// JSON, a Python literal, or bare words. Scalars stay text: what they mean is up to the option.
struct Setting {
  enum class Kind : uint8_t { Word, List, Map };

  Kind kind = Kind::Word;
  std::string word{};
  std::vector<std::string> keys{};  ///< of a map, one for each item
  std::vector<Setting> items{};
  int line = 0;  ///< if it is from a file
};

/// Takes either kind of quote or none, lists in [] or (), and trailing commas. Words that are separated by
/// commas are a list even without brackets. Throws UsageError, pointing at the column.
Setting parseSetting(const std::string& text);

/// A word as it is, and anything else as `parseSetting` reads it back.
std::string toString(const Setting& setting);

// Each of these takes text with or without quotes, and throws UsageError.

/// The text itself, whatever it holds, unless all of it is in quotes.
std::string unquoted(const std::string& text);
/// True, yes, on and 1, or their opposites, in any case.
bool parseSwitch(const std::string& text);
double parseNumber(const std::string& text);
int64_t parseWholeNumber(const std::string& text, int64_t least, int64_t most = INT64_MAX);
/// `a,b`, where a name may hold anything but a comma, or a list in brackets.
std::vector<std::string> parseNames(const std::string& text);

/// YAML, or JSON with any comments. A null is an empty word. Throws InputError, naming the line.
Setting parseSettingsFile(std::string text);
/// Names the file too.
Setting readSettingsFile(const std::string& path);

}  // namespace kiln
