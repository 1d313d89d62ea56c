// --precision. docs/precision.md says what each format does.
#pragma once

#include <array>

#include "kiln/ir/ir.h"

namespace kiln {

enum class Precision : uint8_t { Own, Float32, Float16, Float8Weight, Int8Weight, Int4Weight };
inline constexpr std::array precisionNames{"", "fp32", "fp16", "fp8_weight", "int8_weight", "int4_weight"};

inline std::string toString(Precision precision) { return precisionNames.at(static_cast<size_t>(precision)); }
inline bool isLossy(Precision precision) { return precision >= Precision::Float16; }

struct PrecisionOptions {
  Precision format = Precision::Own;
  Strings skippedTypes;
  Strings skippedNames;    ///< of nodes, or of their first outputs
  int64_t blockSize = 32;  ///< of int4_weight
};

/// Marks the operators that the options skip. Done on the imported graph, the mark outlasts the patterns that
/// replace them. Returns the names that matched nothing.
Strings markSkipped(Ir& ir, const PrecisionOptions& options);

/// The operators that have a weight to narrow and are not marked, by names that `skippedNames` takes.
Strings narrowableLayers(const Ir& ir);

/// Inputs and outputs keep their types. Returns a line about what was done.
std::string applyPrecision(Ir& ir, const PrecisionOptions& options);

}  // namespace kiln
