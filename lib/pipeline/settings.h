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

/// YAML or JSON. A null is an empty word. Throws InputError, naming the file and the line.
Setting readSettingsFile(const std::string& path);

}  // namespace kiln
