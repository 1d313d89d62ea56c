// Values that the invocations of a workgroup compute together. Every invocation must reach this code.
#pragma once

#include "lib/schedule/emit/tensors.h"

namespace kiln::codegen {

/// Gives every invocation the combination of all their values.
Id combineAcrossWorkgroup(Builder& b, Opcode combiner, ElementType type, Id value);

/// Invocations have `values` to add up with those of the others in their `column`, one from each `partition`.
/// Each sum goes to one of the column's invocations: `use` is told which value it is.
void sumAcrossPartitions(Builder& b, const Ids& values, const Expr& partition, const Expr& column,
                         const std::function<void(const Expr&, Id)>& use);

}  // namespace kiln::codegen
