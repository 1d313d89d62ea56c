// Building messages and source text. <format> is avoided: plugins build with compilers that lack it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace kiln {

/// The shortest text that reads back as the same number.
std::string toString(float value);
std::string toString(double value);

template <typename Range>
std::string join(const Range& items, std::string_view separator = ", ");

template <typename T>
void appendText(std::string& text, const T& value) {
  if constexpr (std::is_convertible_v<const T&, std::string_view> || std::is_same_v<T, char>) {
    text += value;
  } else if constexpr (std::is_integral_v<T>) {
    text += std::to_string(value);
  } else if constexpr (requires { value.begin(); }) {
    text += '[' + join(value) + ']';
  } else {
    text += toString(value);
  }
}

/// Concatenates strings, numbers, ranges (as "[a, b]") and whatever has a `toString`.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (appendText(text, parts), ...);
  return text;
}

template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    first = false;
    appendText(text, item);
  }
  return text;
}

/// A user's text in single quotes, with control characters made visible.
std::string quote(std::string_view text);

/// A JSON string literal. Bytes that are not UTF-8 become U+FFFD.
std::string jsonString(std::string_view text);

/// Returns nullopt unless the whole text, ignoring spaces around it, is an integer.
std::optional<int64_t> parseInteger(std::string_view text);

/// The FNV-1a hash, as 16 hexadecimal digits. Digests are stored in files, so the algorithm must not change.
std::string digestOf(std::string_view bytes);

std::string lowerCase(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);

/// The sentence that follows "unknown name": the nearest candidate if one is close, else the choices.
std::string suggestName(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace kiln
