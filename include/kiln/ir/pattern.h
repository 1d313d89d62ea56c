// Patterns: local rewrites that run on every operator, in every graph, until none applies.
#pragma once

#include <functional>

#include "kiln/ir/builder.h"
#include "kiln/ir/registration.h"

namespace kiln {

class Match;

/// Describes how a tensor is computed. Build one from the functions in `kiln::form`.
using Form = std::function<bool(Match&, Tensor*)>;

/// One attempt to rewrite one op, the root. It makes the safety checks that every pattern would otherwise
/// repeat. An op is "absorbed" when it is matched as part of what the rewrite replaces. Weights are
/// immutable, so a rewrite cannot corrupt a shared one. A tensor that a subgraph captures is an input of the
/// op that holds the subgraph, so that op counts as an ordinary consumer.
class Match : public GraphBuilder {
 public:
  explicit Match(Op& root) : GraphBuilder(root.graph(), root.name()), root_(root) {}
  Op& root() const { return root_; }
  Tensor* input(size_t index) const { return root_.input(index); }

  /// Whether the root, or `tensor`, is computed as `form` says. If not, nothing stays bound or absorbed.
  bool matches(const Form& form) { return matches(root_.output(), form); }
  bool matches(Tensor* tensor, const Form& form);
  /// Absorbs and returns the producer of `tensor` if it has this type, and otherwise returns null. The
  /// rewrite must make that op unnecessary.
  Op* absorb(Tensor* tensor, const std::string& type);
  /// Sets `slot` if it is null, and otherwise checks that it is `tensor`.
  bool bind(Tensor*& slot, Tensor* tensor);

  /// Whether the absorbed operators' results are used only inside the match, and are not graph outputs.
  /// `replace` checks this too; ask first to spare costly work.
  bool isSelfContained() const;

  /// Puts the tensors in place of the root's outputs, and erases what is left unused. Declines, and returns
  /// false, if the match is not self-contained or a type or a shape would change. Outputs of the root beyond
  /// those given must be unused.
  bool replace(const Tensors& replacements);
  bool replace(Tensor* replacement) { return replace(Tensors{replacement}); }

 private:
  Op& root_;
  std::vector<Op*> absorbed_;
  std::vector<Tensor**> bound_;
};

namespace form {

/// Matches any tensor and stores it in `slot`. A slot that is used twice must match the same tensor twice.
Form any(Tensor*& slot);
/// A tensor whose value is known.
Form constant(Tensor*& slot);
/// A constant of one element that equals `value`, allowing for the rounding that exporters introduce.
Form number(double value);
/// The result of an operator, which is absorbed. Add and Mul match their inputs in either order.
/// Inputs beyond those given may be anything.
Form op(const std::string& type, const std::vector<Form>& inputs);
/// Matches `inner` and stores the tensor in `slot`, so that its producer's attributes can be read.
Form named(Tensor*& slot, const Form& inner);
Form either(const Form& first, const Form& second);

}  // namespace form

struct Pattern {
  std::string name;
  /// The op types to try as the root. Empty means all.
  Strings roots;
  /// Returns whether it changed the graph. Operators that it added are removed again if it did not.
  std::function<bool(Match&)> rewrite;
  bool enabledByDefault = true;
  /// Built-in patterns are tried after those of plugins.
  bool isBuiltIn = false;
};

/// For static initialisers, like `Transform::registerTransform`. Patterns are tried in the order registered.
bool registerPattern(Pattern pattern, int abiVersion = pluginAbiVersion);
const std::vector<Pattern>& registeredPatterns();

/// Runs patterns from a worklist until none applies, and returns the names of those that did. A pattern that
/// throws, breaks the graph or never stops is named in an InternalError.
Strings applyPatterns(Graph& graph, const std::vector<const Pattern*>& patterns);

}  // namespace kiln
