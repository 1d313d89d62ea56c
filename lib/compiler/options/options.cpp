#include "lib/compiler/options/options.h"

#include <algorithm>
#include <span>

#include "lib/config/settings.h"
#include "lib/support/error_context.h"

namespace kiln {
namespace {

ExtentChoice parseDimension(const std::string& typed, const std::string& word) {
  std::string text = unquoted(typed);
  const bool isNull = text == "None" || text == "null" || typed == "\"\"";  // A null in a file becomes "".
  if (wholeNumberIn(text) == -1 || text == "?" || isNull) return {};
  if (!text.empty() && (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '_'))
    return text;
  if (const auto size = wholeNumberIn(text); size >= 0 && size <= Expr::largestSize) return *size;
  throw UsageError("--input_shape: ", quote(text), " in ", quote(word),
                   " is not a dimension; write it like input=1,3,224,224");
}

}  // namespace

Strings parseTargets(const std::string& text) {
  const Strings names = withContext("--target", [&] { return parseNames(text); });
  for (const std::string& name : names.empty() ? Strings{text} : names) {
    if (name != "native") targetNamed(name);
  }
  return names;
}

Precision parsePrecision(const std::string& text) {
  const auto found = std::ranges::find(precisionNames, lowerCase(trim(text)));
  if (found != precisionNames.end()) return static_cast<Precision>(found - precisionNames.begin());
  throw UsageError("--precision: there is no format ", quote(text), ". ", "Choose from ",
                   join(std::span(precisionNames).subspan(1)), '.');
}

std::map<std::string, std::vector<ExtentChoice>> parseInputShapes(const Strings& words) {
  std::map<std::string, std::vector<ExtentChoice>> shapes;
  for (const std::string& word : words) {
    const size_t sign = word.rfind('=');
    if (sign == std::string::npos)
      throw UsageError("--input_shape: expected NAME=1,3,224,224, not ", quote(word));
    const std::string value = unquoted(word.substr(sign + 1));
    std::string_view list = trim(value);
    if ((list.starts_with('[') && list.ends_with(']')) || (list.starts_with('(') && list.ends_with(')'))) {
      list = trim(list.substr(1, list.size() - 2));
    }
    Strings parts = split(list, ',');
    if (trim(parts.back()).empty()) parts.pop_back();
    std::vector<ExtentChoice>& dimensions = shapes[word.substr(0, sign)] = {};
    for (const std::string& part : parts) dimensions.push_back(parseDimension(std::string(trim(part)), word));
  }
  return shapes;
}

}  // namespace kiln
