// How the names of sizes relate to what the user sees. A dim_param is only a hint, so axes that share one may
// have sizes of their own: batch, batch@2 and so on.
#pragma once

#include "kiln/expr/shape.h"

namespace kiln {

/// The name of the `number`th size with this hint, counting from 1.
std::string namesake(const std::string& hint, int64_t number);
std::string hintOf(const std::string& name);
/// The value of the size, or else of another with its hint.
std::optional<int64_t> valueByHint(const SizeValues& sizes, const std::string& name);
/// A dimension as a model would declare it.
std::string declaredText(const Expr& dimension);

/// The message with a question mark for each size that comes from data, since such a name means nothing to a
/// user.
std::string withoutLateNames(const std::string& message);

}  // namespace kiln
