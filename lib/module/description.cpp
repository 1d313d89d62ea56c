#include "lib/module/description.h"

#include <algorithm>

namespace kiln::module {
namespace {

bool isNothing(const Setting& setting) { return setting.kind == Setting::Kind::Word && setting.word.empty(); }
bool isWordCharacter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

class SizeParser {
 public:
  SizeParser(std::string_view text, const Setting& place, const TemplateArguments& arguments)
      : rest_(text), place_(place), arguments_(arguments) {}

  /// Up to the end, separated by commas.
  std::vector<Expr> list() {
    std::vector<Expr> sizes;
    while (!trim(rest_).empty()) {
      sizes.push_back(sum());
      if (!accept(",") && !rest_.empty()) fail("an operator");
    }
    return sizes;
  }

 private:
  [[noreturn]] void fail(const std::string& expected) const {
    throw errorAt(place_, "expected ", expected, rest_.empty() ? " at the end" : " at " + quote(rest_),
                  " of ", quote(place_.word));
  }

  bool accept(std::string_view mark) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(mark.size());
    return true;
  }

  void expect(std::string_view mark) {
    if (!accept(mark)) fail(quote(mark));
  }

  Expr sum() {
    constexpr int mostOperations = 200;
    if (++operations_ > mostOperations) fail("a simpler size");
    Expr value = term();
    while (true) {
      if (accept("+")) {
        value = value + term();
      } else if (accept("-")) {
        value = value - term();
      } else {
        return value;
      }
    }
  }

  Expr divisor(const Expr& value) {
    if (value == 0) fail("a divisor other than 0");
    return value;
  }

  Expr term() {
    Expr value = factor();
    while (true) {
      if (accept("*")) {
        value = value * factor();
      } else if (accept("//") || accept("/")) {
        value = floorDiv(value, divisor(factor()));
      } else if (accept("%")) {
        value = mod(value, divisor(factor()));
      } else {
        return value;
      }
    }
  }

  Expr call(const std::string& name) {
    if (name != "min" && name != "max" && name != "ceil_div")
      fail("min, max or ceil_div, and not " + quote(name) + ',');
    const Expr left = sum();
    expect(",");
    const Expr right = sum();
    expect(")");
    return name == "min"   ? min(left, right)
           : name == "max" ? max(left, right)
                           : ceilDiv(left, divisor(right));
  }

  Expr factor() {
    if (accept("(")) {
      Expr inner = sum();
      expect(")");
      return inner;
    }
    const bool isNumber = !rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_[0])) != 0;
    const auto continues = [&](char letter) {
      return isWordCharacter(letter) || (isNumber && letter == '.');
    };
    std::string word(rest_.begin(), std::ranges::find_if_not(rest_, continues));
    if (word.empty()) fail("a whole number or a name");
    rest_.remove_prefix(word.size());
    if (accept("(")) return call(word);
    const bool isArgument = arguments_.contains(word);
    if (isArgument) word = arguments_.at(word);
    if (isIdentifier(word) && !isArgument) return Expr::size(word);
    const int64_t number = wholeNumberIn(word).value_or(INT64_MAX);
    if (number > Expr::largestSize)
      throw errorAt(place_, quote(word), " in ", quote(place_.word), " is not a whole number under 2^31");
    return number;
  }

  std::string_view rest_;
  const Setting& place_;
  const TemplateArguments& arguments_;
  int operations_ = 0;
};

/// GLSL's vectors and matrices. A matrix is given row by row, though its name has the columns first.
std::optional<Parameter> compositeNamed(const std::string& name) {
  using enum ElementType;
  for (int64_t first = 2; first <= 4; ++first) {
    for (const auto& [prefix, type] :
         {std::pair{"", Float32}, {"i", Int32}, {"u", Uint32}, {"d", Float64}, {"b", Bool}}) {
      if (name == concat(prefix, "vec", first)) return Parameter{"", type, {first}};
    }
    for (int64_t rows = 2; rows <= 4; ++rows) {
      if (name == concat("mat", first, 'x', rows) || (rows == first && name == concat("mat", first)))
        return Parameter{"", Float32, {rows, first}};
    }
  }
  return std::nullopt;
}

}  // namespace

const Setting* find(const Setting& map, const std::string& key) {
  const auto found = std::ranges::find(map.keys, key);
  return found == map.keys.end() ? nullptr : &map.items[found - map.keys.begin()];
}

void allowKeys(const Setting& map, const Strings& keys) {
  if (map.kind != Setting::Kind::Map && !isNothing(map))
    throw errorAt(map, "expected a map, with keys from ", keys);
  for (size_t i = 0; i < map.keys.size(); ++i) {
    if (std::ranges::count(keys, map.keys[i]) == 0)
      throw errorAt(map.items[i], "there is no key ", quote(map.keys[i]), " here. ",
                    suggestName(map.keys[i], keys));
  }
}

std::vector<std::pair<std::string, const Setting*>> entriesOf(const Setting& map, const std::string& key) {
  const Setting* inner = find(map, key);
  if (!inner || isNothing(*inner)) return {};
  if (inner->kind != Setting::Kind::Map) throw errorAt(*inner, quote(key), " must be a map from names");
  std::vector<std::pair<std::string, const Setting*>> entries;
  for (size_t i = 0; i < inner->keys.size(); ++i) {
    if (inner->keys[i].empty()) throw errorAt(inner->items[i], "a name may not be empty");
    entries.emplace_back(inner->keys[i], &inner->items[i]);
  }
  return entries;
}

const std::string& wordOf(const Setting& setting) {
  if (setting.kind != Setting::Kind::Word || setting.word.empty())
    throw errorAt(setting, "expected text or a number, and not ",
                  isNothing(setting) ? "nothing" : "a list or a map");
  return setting.word;
}

bool isIdentifier(const std::string& text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::ranges::all_of(text, isWordCharacter);
}

std::optional<ElementType> scalarTypeNamed(const std::string& name) {
  static const std::map<std::string, std::string> aliases{
      {"float", "float32"}, {"double", "float64"}, {"int", "int32"}, {"uint", "uint32"}};
  const std::string plain = name.ends_with("_t") ? name.substr(0, name.size() - 2) : name;
  return elementTypeNamed(aliases.contains(plain) ? aliases.at(plain) : plain);
}

Expr parseSize(const Setting& setting, const TemplateArguments& arguments) {
  const std::vector<Expr> sizes = SizeParser(wordOf(setting), setting, arguments).list();
  if (sizes.size() != 1) throw errorAt(setting, "expected one size, and not ", quote(setting.word));
  if (provablyLess(sizes[0], 0)) throw errorAt(setting, quote(setting.word), " is negative");
  return sizes[0];
}

Parameter parseDeclaration(const std::string& name, const Setting& setting,
                           const TemplateArguments& arguments) {
  const std::string_view text = trim(wordOf(setting));
  const size_t bracket = text.find('[');
  std::string typeName(trim(text.substr(0, bracket)));
  if (arguments.contains(typeName)) typeName = arguments.at(typeName);
  if (const auto composite = compositeNamed(typeName); composite && bracket == std::string::npos)
    return {name, composite->type, composite->shape, Passing::Value};
  const auto type = scalarTypeNamed(typeName);
  if (!type || (bracket != std::string::npos && text.back() != ']')) {
    throw errorAt(setting, quote(name), " has the type ", quote(text),
                  "; write an ndarray like float32[n, 3], and a value like int32, vec3 or mat4");
  }
  if (bracket == std::string::npos) return {name, *type, {}, Passing::Value};
  Parameter array{name, *type,
                  SizeParser(text.substr(bracket + 1, text.size() - bracket - 2), setting, arguments).list()};
  if (std::ranges::any_of(array.shape, [](const Expr& dimension) { return provablyLess(dimension, 0); }))
    throw errorAt(setting, quote(text), " has a negative dimension");
  return array;
}

std::vector<Parameter> parseDeclarations(const Setting& map, const std::string& key,
                                         const TemplateArguments& arguments) {
  std::vector<Parameter> parameters;
  for (const auto& [name, setting] : entriesOf(map, key))
    parameters.push_back(parseDeclaration(name, *setting, arguments));
  return parameters;
}

SizeScope::SizeScope(Signature& signature, const Setting& place) : signature_(signature) {
  for (const Parameter& parameter : signature.parameters) {
    for (const Expr& dimension : parameter.shape) {
      const Atom* size = dimension.asAtom();
      if (size && size->kind == Atom::Kind::Size && !integerNamed(size->name) &&
          std::ranges::count(names_, size->name) == 0)
        names_.push_back(size->name);
      check(dimension, place);
    }
  }
}

Parameter* SizeScope::integerNamed(const std::string& name) {
  const auto found = std::ranges::find(signature_.parameters, name, &Parameter::name);
  if (found == signature_.parameters.end() || found->passing != Passing::Value || !found->shape.empty())
    return nullptr;
  return isSignedInteger(found->type) || isUnsignedInteger(found->type) ? &*found : nullptr;
}

Expr SizeScope::check(const Expr& size, const Setting& place) {
  forEachVariable(size, [&](const Atom& atom) {
    if (Parameter* parameter = integerNamed(atom.name)) {
      parameter->isSize = true;
    } else if (std::ranges::count(names_, atom.name) == 0) {
      throw errorAt(place, "nothing sets the size ", quote(atom.name),
                    "; it must be an integer parameter, or stand alone in the shape of an ndarray parameter");
    }
  });
  return size;
}

}  // namespace kiln::module
