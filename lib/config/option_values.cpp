#include "lib/config/option_values.h"

#include <algorithm>

#include "lib/config/assignments.h"
#include "lib/support/error_context.h"

namespace kiln {
namespace {

Words tidied(Option::Form form, const Words& words) {
  using enum Option::Form;
  if (form == Assignments) return regroupAssignments(words);
  if (words.empty() || form == Paths) return words;
  if (form == Value) return {words.back()};
  if (form == Switch) return parseSwitch(words.back()) ? Words{"true"} : Words();
  Words names;
  for (const std::string& word : words) std::ranges::move(parseNames(word), std::back_inserter(names));
  return names;
}

std::string_view keyOf(std::string_view assignment) { return assignment.substr(0, assignment.find('=')); }

}  // namespace

void OptionValues::set(const Option& option, const Words& words) {
  values_[option.name] = withContext(flagFor(option.name), [&] { return tidied(option.form, words); });
}

void OptionValues::overrideWith(const OptionValues& later) {
  for (const auto& [name, words] : later.values_) {
    Words& own = values_[name];
    if (findOption(name)->form != Option::Form::Assignments) own.clear();
    std::erase_if(own,
                  [&](const std::string& word) { return std::ranges::count(words, keyOf(word), keyOf) > 0; });
    own.insert(own.end(), words.begin(), words.end());
  }
}

bool OptionValues::has(const std::string& name) const { return !words(name).empty(); }

const Words& OptionValues::words(const std::string& name) const {
  static const Words none;
  if (!findOption(name)) throw InternalError("there is no option ", quote(name));
  return values_.contains(name) ? values_.at(name) : none;
}

std::string OptionValues::text(const std::string& name, const std::string& fallback) const {
  return has(name) ? words(name).back() : fallback;
}

std::optional<int64_t> OptionValues::wholeNumber(const std::string& name, int64_t least, int64_t most) const {
  if (!has(name)) return std::nullopt;
  return withContext(flagFor(name), [&] { return parseWholeNumber(text(name), least, most); });
}

std::optional<double> OptionValues::amount(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  const double number = withContext(flagFor(name), [&] { return parseNumber(text(name)); });
  if (number < 0) throw UsageError(flagFor(name), ": expected a number from 0 up, not ", quote(text(name)));
  return number;
}

}  // namespace kiln
