// Maps the names of sizes to the names that the user sees. An ONNX dim_param is only a hint, so axes that
// share one may still get separate sizes, named batch, batch@2 and so on.
#pragma once

#include "kiln/expr/shape.h"

namespace kiln {

/// The name of the `number`th size with this hint, counting from 1.
std::string namesake(const std::string& hint, int64_t number);
std::string hintOf(const std::string& name);
/// The value of the size `name` or, if it has none, of another size with the same hint.
std::optional<int64_t> valueByHint(const SizeValues& sizes, const std::string& name);
/// A dimension as a model would declare it.
std::string declaredText(const Expr& dimension);

/// Replaces the name of each data-dependent dimension in `message` with "?", since those generated names mean
/// nothing to a user.
std::string withoutLateNames(const std::string& message);

}  // namespace kiln
