#include "lib/module/constants.h"

#include <algorithm>

#include "kiln/support/array.h"
#include "lib/support/numbers.h"

namespace kiln::module {
namespace {

template <typename Number>
std::optional<Number> parseSigned(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  return numberIn<Number>(text);
}

/// Returns nullopt unless the text is a number that the type holds.
std::optional<Scalar> parseScalar(const std::string& text, ElementType type) {
  if (isReal(type)) {
    const auto number = parseSigned<double>(text);
    return number ? std::optional(Scalar::ofReal(*number)) : std::nullopt;
  }
  if (type == ElementType::Bool && (lowerCase(text) == "true" || lowerCase(text) == "false"))
    return Scalar::ofInteger(lowerCase(text) == "true" ? 1 : 0);
  const std::optional<int64_t> integer = type == ElementType::Uint64
                                             ? std::optional<int64_t>(parseSigned<uint64_t>(text))
                                             : parseSigned<int64_t>(text);
  if (!integer || narrowScalar(type, Scalar::ofInteger(*integer)).integer() != *integer) return std::nullopt;
  return Scalar::ofInteger(*integer);
}

/// Returns false at the first word that is not a number of the type.
bool appendConstant(const Setting& setting, ElementType type, std::string& bytes) {
  if (setting.kind == Setting::Kind::List)
    return std::ranges::all_of(setting.items,
                               [&](const Setting& item) { return appendConstant(item, type, bytes); });
  const auto scalar = parseScalar(wordOf(setting), type);
  if (!scalar) return false;
  bytes.resize(bytes.size() + byteSize(type));
  storeScalar(type, bytes.data(), std::ssize(bytes) / byteSize(type) - 1, *scalar);
  return true;
}

}  // namespace

std::optional<std::string> parseConstant(const Setting& setting, const Parameter& wanted) {
  std::string bytes;
  const bool fits = appendConstant(setting, wanted.type, bytes) &&
                    product(wanted.shape) * byteSize(wanted.type) == std::ssize(bytes);
  return fits ? std::optional(bytes) : std::nullopt;
}

}  // namespace kiln::module
