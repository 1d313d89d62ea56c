#include "lib/config/settings.h"

#include <cmath>
#include <utility>

#include "kiln/support/error.h"
#include "lib/support/numbers.h"

namespace kiln {
namespace {

std::string encodeUtf8(unsigned code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  std::string bytes{static_cast<char>(0xff80U >> following | code >> (6 * following))};
  for (int i = following - 1; i >= 0; --i) bytes += static_cast<char>(0x80U | (code >> (6 * i) & 0x3fU));
  return bytes;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Setting parse() {
    Setting first = value(0);
    if (peek() == '\0') return first;
    Setting list{Setting::Kind::List, {}, {}, {std::move(first)}};
    while (accept(',') && peek() != '\0') list.items.push_back(value(0));
    if (peek() != '\0') fail("nothing more");
    return list;
  }

 private:
  [[noreturn]] void fail(const std::string& expected) const {
    throw UsageError("expected ", expected, " at column ", position_ + 1, ":\n  ", text_, "\n  ",
                     std::string(position_, ' '), '^');
  }

  /// The next character that is not a space, or 0 at the end.
  char peek() {
    position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
    return position_ < text_.size() ? text_[position_] : '\0';
  }

  bool accept(char wanted) {
    if (peek() != wanted) return false;
    ++position_;
    return true;
  }

  unsigned codeUnit() {
    unsigned code = 0;
    const std::string_view digits = text_.substr(position_, 4);
    if (digits.size() < 4 || std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.end())
      fail("four hexadecimal digits");
    position_ += 4;
    return code;
  }

  std::string escape() {
    const char letter = text_[position_++];
    if (letter == 'n' || letter == 't' || letter == 'r')
      return {letter == 'n' ? '\n' : letter == 't' ? '\t' : '\r'};
    if (letter != 'u') return {letter};
    unsigned code = codeUnit();
    if (code >= 0xd800 && code < 0xdc00 && text_.substr(position_, 2) == "\\u") {
      position_ += 2;
      code = 0x10000 + (code - 0xd800) * 0x400 + codeUnit() % 0x400;
    }
    return encodeUtf8(code);
  }

  /// A bare word may hold colons, as tensor names do, unless it is a key.
  std::string word(bool isKey) {
    const char mark = peek();
    if (mark != '"' && mark != '\'') {
      const size_t end =
          std::min(text_.find_first_of(isKey ? ",[]{}():" : ",[]{}()", position_), text_.size());
      if (end == position_) fail(isKey ? "a name" : "a value");
      const size_t start = std::exchange(position_, end);
      return std::string(trim(text_.substr(start, end - start)));
    }
    std::string result;
    for (++position_; position_ < text_.size() && text_[position_] != mark;) {
      const char letter = text_[position_++];
      result += letter == '\\' && position_ < text_.size() ? escape() : std::string(1, letter);
    }
    if (position_ == text_.size()) fail(concat("a closing ", mark));
    ++position_;
    return result;
  }

  Setting value(int depth) {
    constexpr int deepest = 64;
    const char close = accept('{') ? '}' : accept('[') ? ']' : accept('(') ? ')' : '\0';
    if (close == '\0') return {Setting::Kind::Word, word(false)};
    if (depth == deepest) fail("less nesting");
    Setting result{close == '}' ? Setting::Kind::Map : Setting::Kind::List};
    while (!accept(close)) {
      if (peek() == '\0') fail(concat('\'', close, '\''));
      if (result.kind == Setting::Kind::Map) {
        result.keys.push_back(word(true));
        if (!accept(':')) fail("':'");
      }
      result.items.push_back(value(depth + 1));
      if (!accept(',') && peek() != close) fail(concat("',' or '", close, '\''));
    }
    return result;
  }

  std::string_view text_;
  size_t position_ = 0;
};

}  // namespace

Setting parseSetting(const std::string& text) { return Parser(text).parse(); }

std::string toString(const Setting& setting) {
  if (setting.kind == Setting::Kind::Word) return setting.word;
  const bool isMap = setting.kind == Setting::Kind::Map;
  Words parts;
  for (size_t i = 0; i < setting.items.size(); ++i) {
    const Setting& item = setting.items[i];
    parts.push_back(concat(isMap ? jsonString(setting.keys[i]) + ": " : "",
                           item.kind == Setting::Kind::Word ? jsonString(item.word) : toString(item)));
  }
  return concat(isMap ? '{' : '[', join(parts), isMap ? '}' : ']');
}

std::vector<Setting> itemsOf(const Setting& setting) {
  if (setting.kind == Setting::Kind::Word && setting.word.empty()) return {};
  return setting.kind == Setting::Kind::List ? setting.items : std::vector{setting};
}

std::string unquoted(const std::string& text) {
  const std::string_view inner = trim(text);
  if (inner.size() < 2 || (inner[0] != '"' && inner[0] != '\'') || inner.back() != inner[0]) return text;
  const Setting setting = parseSetting(text);
  return setting.kind == Setting::Kind::Word ? setting.word : text;
}

bool parseSwitch(const std::string& text) {
  const std::string word = lowerCase(trim(unquoted(text)));
  if (word == "true" || word == "1" || word == "on" || word == "yes") return true;
  if (word == "false" || word == "0" || word == "off" || word == "no") return false;
  throw UsageError("expected True or False, not ", quote(text));
}

double parseNumber(const std::string& text) {
  const std::optional<double> number = numberIn<double>(trim(unquoted(text)));
  if (!number || !std::isfinite(*number)) throw UsageError("expected a number, not ", quote(text));
  return *number;
}

std::optional<int64_t> wholeNumberIn(const std::string& text) {
  if (const std::optional<int64_t> integer = parseInteger(text)) return integer;
  const double number = numberIn<double>(trim(text)).value_or(NAN);
  return std::abs(number) < 0x1p53 && number == std::floor(number) ? std::optional<int64_t>(number)
                                                                   : std::nullopt;
}

int64_t parseWholeNumber(const std::string& text, int64_t least, int64_t most) {
  const std::optional<int64_t> number = wholeNumberIn(unquoted(text));
  if (number >= least && number <= most) return *number;
  const bool isOpen = most >= INT32_MAX && !(number > most);
  throw UsageError("expected a whole number from ", least, isOpen ? " up" : concat(" to ", most), ", not ",
                   quote(text));
}

Words parseNames(const std::string& text) {
  const std::string_view inner = trim(text);
  Words names;
  if (inner.find_first_of("[(\"'") != 0) {
    for (const std::string& name : split(inner, ',')) {
      if (!trim(name).empty()) names.emplace_back(trim(name));
    }
    return names;
  }
  for (const Setting& item : itemsOf(parseSetting(text))) {
    if (item.kind != Setting::Kind::Word) throw UsageError("expected names like a,b, not ", quote(text));
    names.push_back(item.word);
  }
  return names;
}

}  // namespace kiln
