// Converts between numbers and text, in the same way under every locale.
#pragma once

#include <array>
#include <charconv>
#include <optional>
#include <string>

namespace kiln {

/// Returns nullopt unless the whole text is a number that the type can hold.
template <typename Number>
std::optional<Number> numberIn(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// `format` is passed to std::to_chars. Without it, the text is the shortest that reads back as `value`.
template <typename Float, typename... Format>
std::string floatText(Float value, Format... format) {
  std::array<char, 400> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, format...).ptr};
}

inline std::string withDecimals(double value, int decimals) {
  return floatText(value, std::chars_format::fixed, decimals);
}

inline std::string hexByte(unsigned char byte) {
  constexpr std::string_view digits = "0123456789abcdef";
  return {digits[byte / 16], digits[byte % 16]};
}

}  // namespace kiln
