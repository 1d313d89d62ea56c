#include "kiln/ir/attributes.h"

#include <algorithm>

#include "kiln/ir/graph.h"

namespace kiln {

std::string toString(const Attribute& attribute) {
  return std::visit(
      [](const auto& value) {
        if constexpr (std::is_same_v<decltype(value), const Array&>) {
          return concat(value.type(), value.shape());
        } else if constexpr (std::is_same_v<decltype(value), Graph* const&>) {
          return value->name();
        } else {
          return concat(value);
        }
      },
      attribute);
}

std::string Attributes::choice(const std::string& name, const Strings& choices) const {
  std::string value = text(name, choices.front());
  if (std::ranges::find(choices, value) == choices.end()) {
    throw InputError(name, ' ', quote(value), " is not supported; kiln takes ", join(choices));
  }
  return value;
}

}  // namespace kiln
