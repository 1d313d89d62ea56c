#include "kiln/support/text.h"

#include <algorithm>
#include <numeric>

#include "lib/support/numbers.h"

namespace kiln {
namespace {

/// The length of the well-formed multi-byte UTF-8 sequence that starts `text`, or 0.
size_t sequenceLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (text.size() < length) return 0;
  unsigned code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if ((byte & 0xc0U) != 0x80) return 0;
    code = code << 6U | (byte & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string toString(float value) { return floatText(value); }
std::string toString(double value) { return floatText(value); }

std::string quote(std::string_view text) {
  std::string result = "'";
  // These look like a space, or like nothing.
  constexpr std::array<std::pair<std::string_view, const char*>, 4> invisible{
      {{"\t", "\\t"}, {"\u00a0", "\\u00a0"}, {"\u200b", "\\u200b"}, {"\ufeff", "\\ufeff"}}};
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const auto found =
        std::ranges::find_if(invisible, [&](const auto& entry) { return text.starts_with(entry.first); });
    result += found != invisible.end()      ? found->second
              : byte < 0x20 || byte == 0x7f ? "\\x" + hexByte(byte)
                                            : std::string(1, text[0]);
    text.remove_prefix(found != invisible.end() ? found->first.size() : 1);
  }
  return result + "'";
}

std::string jsonString(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    size_t length = 1;
    if (byte == '"' || byte == '\\') {
      result += {'\\', text[0]};
    } else if (byte < 0x20) {
      result += "\\u00" + hexByte(byte);
    } else if (byte < 0x80) {
      result += text[0];
    } else if (const size_t valid = sequenceLength(text)) {
      length = valid;
      result += text.substr(0, length);
    } else {
      result += "\\ufffd";
    }
    text.remove_prefix(length);
  }
  return result + '"';
}

std::optional<int64_t> parseInteger(std::string_view text) { return numberIn<int64_t>(trim(text)); }

std::string digestOf(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  std::string digits;
  for (int shift = 56; shift >= 0; shift -= 8) digits += hexByte(static_cast<unsigned char>(hash >> shift));
  return digits;
}

std::string lowerCase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

std::string suggestName(std::string_view name, const std::vector<std::string>& candidates) {
  if (candidates.empty()) return "There are none to choose from.";
  const std::string wanted = lowerCase(name);
  const auto distance = [&](const std::string& other) { return editDistance(wanted, lowerCase(other)); };
  const std::string& nearest = *std::ranges::min_element(candidates, {}, distance);
  if (distance(nearest) <= std::max<size_t>(2, std::max(name.size(), nearest.size()) / 2)) {
    return concat("Did you mean ", quote(nearest), "?");
  }
  constexpr size_t mostListed = 12;
  std::vector<std::string> listed;
  for (size_t i = 0; i < std::min(candidates.size(), mostListed); ++i) listed.push_back(quote(candidates[i]));
  return concat("Choose from ", join(listed), candidates.size() > mostListed ? " and others." : ".");
}

}  // namespace kiln
