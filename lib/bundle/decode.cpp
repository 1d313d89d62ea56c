#include "lib/bundle/decode.h"

#include <algorithm>
#include <numeric>

#include "kiln/support/error.h"
#include "lib/expr/float_sizes.h"

namespace kiln::manifest {

size_t positionIn(std::span<const std::string_view> words, const Json& word) {
  const auto found = std::ranges::find(words, word.get<std::string>());
  if (found == words.end()) throw InputError("it has the unknown kind ", quote(word.get<std::string>()));
  return found - words.begin();
}

ElementType decodeType(const Json& json) {
  const auto type = elementTypeNamed(json.get<std::string>());
  if (!type) throw InputError("it has the unknown element type ", quote(json.get<std::string>()));
  return *type;
}

int64_t indexBelow(const Json& json, size_t count, const char* what) {
  const auto index = json.get<int64_t>();
  if (index < 0 || std::cmp_greater_equal(index, count)) throw InputError("it has no ", what, ' ', index);
  return index;
}

Expr decodeExpr(const Json& json, const Shape& namedSizes, int depth) {
  constexpr int deepest = 1000;
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_string()) return Expr::size(json.get<std::string>());
  if (!json.is_array() || json.size() < 2 || depth > deepest) throw InputError("an expression is malformed");
  const auto operation = json[0].get<std::string>();
  if (operation == namedSize) return namedSizes[indexBelow(json[1], namedSizes.size(), "named size")];
  std::vector<Expr> operands;
  for (size_t i = 1; i < json.size(); ++i) operands.push_back(decodeExpr(json[i], namedSizes, depth + 1));
  if (operation == "*") return product(operands);
  if (operation == "+") return std::accumulate(operands.begin(), operands.end(), Expr());
  for (const auto& [kind, name] : operations) {
    if (name == operation) return combine(kind, operands);
  }
  return floatOperation(operation, std::move(operands));
}

std::vector<Expr> decodeExprs(const Json& list, const Shape& namedSizes) {
  std::vector<Expr> exprs;
  for (const Json& item : list) exprs.push_back(decodeExpr(item, namedSizes));
  return exprs;
}

}  // namespace kiln::manifest
