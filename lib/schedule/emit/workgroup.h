// Values that the invocations of a workgroup compute together. Every invocation must reach this code.
#pragma once

#include "lib/shader/shader.h"

namespace kiln::vulkan {

/// Leaves the whole workgroup's total in every invocation's variable `total`.
void combineAcrossWorkgroup(Shader& shader, Opcode combiner, ElementType type, const std::string& total);

/// Invocations have `values` to add up with those of the others in their `column`, one from each `partition`.
/// Each sum goes to one of the column's invocations: `use` is told which value it is.
void sumAcrossPartitions(Shader& shader, const Strings& values, const Expr& partition, const Expr& column,
                         const std::function<void(const Expr&, const std::string&)>& use);

}  // namespace kiln::vulkan
