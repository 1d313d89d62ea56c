#include "lib/compiler/options/options.h"

#include <algorithm>
#include <span>

#include "lib/config/assignments.h"
#include "lib/config/settings.h"

namespace kiln {
namespace {

ExtentChoice parseExtent(const std::string& typed, const std::string& word) {
  std::string text = unquoted(typed);
  const bool isNull = text == "None" || text == "null" || typed == "\"\"";  // the last is a file's null
  if (text == "-1" || text == "?" || isNull) return {};
  if (!text.empty() && (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '_'))
    return text;
  if (const auto extent = parseInteger(text); extent >= 0 && extent <= Expr::largestSize) return *extent;
  throw UsageError("--input_shape: ", quote(text), " in ", quote(word),
                   " is not an extent; write it like input=1,3,224,224");
}

}  // namespace

Precision parsePrecision(const std::string& text) {
  const auto found = std::ranges::find(precisionNames, lowerCase(trim(text)));
  if (found != precisionNames.end()) return static_cast<Precision>(found - precisionNames.begin());
  throw UsageError("--precision: there is no format ", quote(text), ". ", "Choose from ",
                   join(std::span(precisionNames).subspan(1)), '.');
}

std::map<std::string, std::vector<ExtentChoice>> parseInputShapes(const Strings& words) {
  std::map<std::string, std::vector<ExtentChoice>> shapes;
  for (const std::string& word : regroupAssignments(words)) {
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
    std::vector<ExtentChoice>& extents = shapes[word.substr(0, sign)] = {};
    for (const std::string& part : parts) extents.push_back(parseExtent(std::string(trim(part)), word));
  }
  return shapes;
}

}  // namespace kiln
