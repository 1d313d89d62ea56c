#include "lib/config/assignments.h"

#include <algorithm>

#include "kiln/support/error.h"

namespace kiln {
namespace {

bool isOneOf(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }

/// Follows brackets and quotes through a text. A quote inside a word, as in a path, is only a letter.
class Nesting {
 public:
  bool isOpen() const { return depth_ > 0 || mark_ != '\0'; }

  void pass(char letter) {
    if (mark_ != '\0') {
      if (letter == mark_ && previous_ != '\\') mark_ = '\0';
    } else if (isOneOf(letter, "\"'") && isOneOf(previous_, depth_ > 0 ? " [{(,:" : "=")) {
      mark_ = letter;
    } else {
      depth_ = std::max(0, depth_ + (isOneOf(letter, "[{(") ? 1 : isOneOf(letter, "]})") ? -1 : 0));
    }
    previous_ = letter;
  }

 private:
  int depth_ = 0;
  char mark_ = '\0';
  char previous_ = ' ';
};

Words rejoin(const Words& words) {
  Words result;
  Nesting nesting;
  for (const std::string& word : words) {
    if (trim(word).empty()) continue;
    const bool isValue = word.find('=') == std::string::npos || isOneOf(trim(word)[0], "[{(\"'");
    const bool continues = !result.empty() && (nesting.isOpen() || isOneOf(trim(word)[0], "=,") ||
                                               (isValue && isOneOf(trim(result.back()).back(), "=,")));
    const std::string piece = continues && nesting.isOpen() ? ' ' + word : word;
    (continues ? result.back() : result.emplace_back()) += piece;
    for (const char letter : piece) nesting.pass(letter);
  }
  return result;
}

/// Whether `rest` starts with a key. One with a slash would be part of a path, unless a shape has just ended.
bool startsAssignment(std::string_view value, std::string_view rest) {
  const size_t end = rest.find_first_of(" \t\r\n,=[]{}()\"'");
  if (end == 0 || end == std::string_view::npos || !trim(rest.substr(end)).starts_with('=')) return false;
  return rest.substr(0, end).find('/') == std::string_view::npos || value.find('/') == std::string_view::npos;
}

void appendAssignments(std::string_view word, Words& result) {
  const auto append = [&](size_t start, size_t sign, size_t end) {
    std::string_view value = trim(word.substr(sign + 1, end - sign - 1));
    if (value.ends_with(',')) value.remove_suffix(1);
    result.push_back(concat(trim(word.substr(start, sign - start)), '=', value));
  };
  size_t start = 0;
  size_t sign = word.find('=');
  if (sign == std::string_view::npos) return void(result.emplace_back(word));
  Nesting nesting;
  for (size_t i = sign; i < word.size(); ++i) {
    nesting.pass(word[i]);
    if (nesting.isOpen() || i < sign || !isOneOf(word[i], " \t\r\n,") ||
        !startsAssignment(word.substr(sign, i - sign), word.substr(i + 1)))
      continue;
    append(start, sign, i);
    start = i + 1;
    sign = word.find('=', start);
  }
  append(start, sign, word.size());
}

void appendAssignments(const Setting& setting, Words& result) {
  if (setting.kind == Setting::Kind::Word) appendAssignments(setting.word, result);
  for (size_t i = 0; i < setting.items.size(); ++i) {
    const Setting& item = setting.items[i];
    const std::string text = toString(item);
    if (setting.kind == Setting::Kind::Map) {
      result.push_back(setting.keys[i] + '=' + text);
    } else if (i > 0 && !result.empty() && item.keys.empty() && text.find('=') == std::string::npos) {
      result.back() += ',' + text;  // [x=1,2] is parsed as a list of "x=1" and "2".
    } else {
      appendAssignments(item, result);
    }
  }
}

}  // namespace

Words regroupAssignments(const Words& words) {
  Words result;
  for (const std::string& word : rejoin(words))
    appendAssignments(isOneOf(trim(word)[0], "[{\"'") ? parseSetting(word) : Setting{.word = word}, result);
  return result;
}

std::pair<std::string, std::string> parseAssignment(const std::string& word, const std::string& flag) {
  const size_t sign = word.find('=');
  if (sign == std::string::npos || sign == 0)
    throw UsageError(flag, ": expected NAME=VALUE, not ", quote(word));
  return {word.substr(0, sign), word.substr(sign + 1)};
}

}  // namespace kiln
