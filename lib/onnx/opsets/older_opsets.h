// Converts operators from the canonical opset to the opset of an export.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// The oldest opset that --convert_version accepts.
inline constexpr int64_t oldestChosenOpset = 11;

/// Expands each operator that the export's opset cannot express as a single node.
void spellOutForOpset(Ir& ir);

/// Rewrites `spec` for `opset` where that is needed and possible. The caller checks the result.
void downgrade(OpSpec& spec, int64_t opset);

/// Whether ONNX would infer another shape for the operator at this opset.
bool isMisreadAt(const Op& op, int64_t opset);

/// The first opset that has the types of a QuantizeLinear or DequantizeLinear, which kiln may add; else 0.
int64_t firstOpsetForTypesOf(const Op& op);

/// Erases the attributes that `opset` lacks, if they have their default values.
void dropLaterDefaults(OpSpec& spec, int64_t opset);

/// Throws InputError if `spec`, the export of `op`, uses types or attributes that differ at `opset`.
void expectSameMeaning(const Op& op, const OpSpec& spec, int64_t opset);

}  // namespace kiln
