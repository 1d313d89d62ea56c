// Implements --precision. docs/precision.md says what each format does.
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
  Strings skippedNames;                            ///< These name nodes, or their first outputs.
  int64_t blockSize = 32;                          ///< Only int4_weight uses this.
  ElementType activations = ElementType::Float32;  ///< Layers with quantised weights compute in this type.
};

/// Marks the operators that the options keep in full precision. Patterns pass the mark on to the operators
/// that replace them, so it can be set on the imported graph. Returns the names that matched nothing.
Strings markSkipped(Ir& ir, const PrecisionOptions& options);

/// Lists the unmarked operators whose weights can be in low precision, by names that `skippedNames` takes.
Strings narrowableLayers(const Ir& ir);

/// Inputs and outputs keep their types. Returns a one-line summary for the user.
std::string applyPrecision(Ir& ir, const PrecisionOptions& options);

}  // namespace kiln
