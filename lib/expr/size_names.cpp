#include "lib/expr/size_names.h"

#include <algorithm>

#include "kiln/support/text.h"

namespace kiln {

std::string namesake(const std::string& hint, int64_t number) {
  return number == 1 ? hint : concat(hint, '@', number);
}

std::string hintOf(const std::string& name) {
  const size_t mark = name.find_last_not_of("0123456789");
  return mark != std::string::npos && mark + 1 < name.size() && name[mark] == '@' ? name.substr(0, mark)
                                                                                  : name;
}

std::optional<int64_t> valueByHint(const SizeValues& sizes, const std::string& name) {
  if (const auto own = sizes.find(name); own != sizes.end()) return own->second;
  const auto found =
      std::ranges::find(sizes, hintOf(name), [](const auto& entry) { return hintOf(entry.first); });
  return found == sizes.end() ? std::nullopt : std::optional(found->second);
}

std::string declaredText(const Expr& dimension) {
  const Atom* size = dimension.asAtom();
  return size && size->kind == Atom::Kind::Size ? hintOf(size->name) : toString(dimension);
}

std::string withoutLateNames(const std::string& message) {
  std::string text;
  for (size_t i = 0; i < message.size();) {
    // Inside a user's name the mark follows a letter or a quote.
    const bool startsSize = message[i] == lateMark && i > 0 &&
                            std::string_view(" [(,+-*/%").find(message[i - 1]) != std::string::npos;
    text += startsSize ? '?' : message[i];
    i = startsSize ? message.find_first_of(" ]),+-*/%;", i) : i + 1;
  }
  return text;
}

}  // namespace kiln
