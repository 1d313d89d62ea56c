// Walking and rewriting values.
#pragma once

#include "kiln/kernel/program.h"

namespace kiln {

/// Lists each node once, with operands before their users.
std::vector<Value> nodesOf(const Value& value);
std::vector<Value> nodesOf(const Value& value, Opcode opcode);
/// The stages that are loaded, each once, in order of first use.
std::vector<const Stage*> sourcesOf(const Value& value);
bool mentions(const Value& value, const Expr& variable);

/// Whether the node's `indices` are variables that it gives values to.
bool bindsVariables(const Node& node);

/// Rebuilds bottom-up. `replace` sees each node after its operands, and returns it or another.
Value rewrite(const Value& value, const std::function<Value(const Value&)>& replace);
/// Rebuilds with `original` replaced.
Value replaceNode(const Value& value, const Value& original, const Value& replacement);
/// Replaces free index variables with their values in `bindings`.
Value substitute(const Value& value, const Bindings& bindings);
/// The body of a computed stage at a position.
Value bodyAt(const Stage& stage, const Indices& position);

}  // namespace kiln
