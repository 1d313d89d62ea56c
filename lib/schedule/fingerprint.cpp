#include "lib/schedule/fingerprint.h"

#include <unordered_map>

#include "kiln/kernel/traversal.h"
#include "kiln/support/text.h"
#include "lib/lower/analysis.h"

namespace kiln::codegen {
namespace {

/// Hashes are included because a size may have a name that reads like arithmetic.
std::string describe(const std::vector<Expr>& list) {
  std::string text = concat(list);
  for (const Expr& expr : list) text += concat(' ', expr.hash());
  return text;
}

std::string describeStorage(const Stage& stage) {
  return concat(stage.data ? "constant " : "", stage.type, describe(stage.shape), storageOrder(stage), '\n');
}

/// All that matters to the choice of a schedule.
std::string describeWork(const Stage& kernel) {
  const std::vector<Value> nodes = nodesOf(kernel.body);
  Bindings renamed;
  const auto rename = [&](const Indices& variables) {
    for (const Expr& variable : variables) {
      // No size has such a name, since it could not be a C string.
      if (const Atom* atom = variable.asAtom())
        renamed.emplace(atom->name, Expr::index(concat('\0', renamed.size()), atom->operands[0]));
    }
  };
  rename(kernel.axes);
  for (const Value& node : nodes) {
    if (bindsVariables(*node.get())) rename(node->indices);
  }

  std::string text = concat(kernel.isHalfProduct ? "half " : "", describeStorage(kernel));
  std::unordered_map<const void*, size_t> numbers;
  for (const Stage* source : sourcesOf(kernel.body)) {
    numbers.emplace(source, numbers.size());
    text += describeStorage(*source);
  }
  for (const Value& node : nodes) {
    numbers.emplace(node.get(), numbers.size());
    text += concat(static_cast<int>(node->opcode), ' ', node.type(),
                   describe(substitute(node->indices, renamed)));
    for (const Value& operand : node->operands) text += concat(' ', numbers.at(operand.get()));
    if (node->stage) text += concat(" of ", numbers.at(node->stage));
    if (node->opcode == Opcode::Constant) text += concat(" = ", node->literal.integer());
    if (bindsVariables(*node.get()))
      text += concat(describe(extentsOf(node->indices)), ' ', static_cast<int>(node->combiner),
                     node->isContraction ? " c " : " ", node->orderedCount);
    text += concat(jsonString(node->source), '\n');
  }
  return text;
}

}  // namespace

std::string fingerprint(const Stage& kernel) {
  std::string text = describeWork(kernel) + describe({kernel.start});
  for (const Value& node : nodesOf(kernel.body)) text += concat(' ', node->roundedTo.value_or(node.type()));
  return text;
}

// A collision costs only speed.
std::string tuningKey(const Stage& kernel) { return digestOf(describeWork(kernel)); }

}  // namespace kiln::codegen
