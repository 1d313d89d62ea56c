// Settings as people type them, on the command line and in files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

using Words = std::vector<std::string>;

/// JSON, a Python literal, or bare words. Scalars stay text, because each option decides what they mean.
struct Setting {
  enum class Kind : uint8_t { Word, List, Map };

  Kind kind = Kind::Word;
  std::string word{};
  Words keys{};  ///< A map has one key for each item.
  std::vector<Setting> items{};
  int line = 0;  ///< Only a setting from a file has a line.
};

/// Takes either kind of quote or none, lists in [] or (), and trailing commas. Words that are separated by
/// commas are a list even without brackets. Throws UsageError, pointing at the column.
Setting parseSetting(const std::string& text);

/// Returns a word unchanged, and a list or a map as text that `parseSetting` reads back.
std::string toString(const Setting& setting);
/// Returns a list's items. An empty word has none, and any other setting is its own only item.
std::vector<Setting> itemsOf(const Setting& setting);

// Each of these takes text with or without quotes, and throws UsageError.

/// Removes quotes that surround the whole text, and returns any other text unchanged.
std::string unquoted(const std::string& text);
/// Accepts true, yes, on and 1, or their opposites, in any case.
bool parseSwitch(const std::string& text);
double parseNumber(const std::string& text);
/// Also accepts 4.0 and 1e3, which is how many programs write whole numbers. Returns nothing, and does not
/// throw, for other text.
std::optional<int64_t> wholeNumberIn(const std::string& text);
int64_t parseWholeNumber(const std::string& text, int64_t least, int64_t most = INT64_MAX);
/// Accepts `a,b`, where a name may hold anything but a comma, or a list in brackets.
Words parseNames(const std::string& text);

/// Parses YAML, or JSON that may have comments. A null is an empty word. Throws InputError, naming the line.
Setting parseSettingsFile(std::string text);
/// Its errors also name the file.
Setting readSettingsFile(const std::string& path);

}  // namespace kiln
