// Exporters compute sizes through floats, as in ceil(height / stride). The host evaluates that arithmetic in
// float32, so it rounds as the model does and no run waits for the device. An expression holds a float as the
// int32 with the same bit pattern.
#pragma once

#include <string_view>

#include "kiln/expr/expr.h"

namespace kiln {

int64_t bitsOfFloat(float value);
float floatOfBits(int64_t bits);

/// The operations are listed in docs/bundle.md. Throws InputError for another name or number of operands.
Expr floatOperation(std::string_view name, std::vector<Expr> operands);
/// `right` is ignored by an operation with one operand.
int64_t applyFloatOperation(std::string_view name, int64_t left, int64_t right);

}  // namespace kiln
