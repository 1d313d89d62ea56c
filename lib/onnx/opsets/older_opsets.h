// From the canonical opset to an export's.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// The oldest that --convert_version takes.
inline constexpr int64_t oldestChosenOpset = 11;

/// Writes with several operators what the export's opset cannot say with one.
void spellOutForOpset(Ir& ir);

/// Respells `spec` for `opset` where that is needed and possible. The caller checks the result.
void downgrade(OpSpec& spec, int64_t opset);

/// Whether ONNX would infer another shape for the operator at this opset.
bool isMisreadAt(const Op& op, int64_t opset);

/// For the operators that kiln itself gives types which the source's opset may lack, and otherwise 0.
int64_t firstOpsetForTypesOf(const Op& op);

/// Erases the attributes that `opset` lacks, where they only say what it does anyway.
void dropLaterDefaults(OpSpec& spec, int64_t opset);

/// Throws InputError if `spec`, which spells `op`, has types or settings that `opset` lacks or reads
/// otherwise.
void expectSameMeaning(const Op& op, const OpSpec& spec, int64_t opset);

}  // namespace kiln
