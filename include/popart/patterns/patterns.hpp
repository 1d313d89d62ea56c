#pragma once

#include <popart/ir.hpp>

namespace popart {

class PreAliasPattern {
 public:
  virtual ~PreAliasPattern() = default;

  virtual bool matches(Op* op) const = 0;
  /// A match is skipped if one of these is an output of its graph.
  virtual std::vector<const Tensor*> touches(Op* op) const = 0;
  virtual bool apply(Op* op) const = 0;

 protected:
  static void transferBaseProperties(const Op* from, Op* to) { to->setName(from->name()); }
  /// A new operator in the graph of `old`, with no attributes and not yet connected.
  static Op* makeReplacementOpInIr(const OperatorIdentifier& identifier, Op* old,
                                   const std::string& name = "");
};

namespace detail {
/// Takes ownership.
void registerPattern(const std::string& name, PreAliasPattern* pattern, bool enabled, int abiVersion);
}  // namespace detail

/// A static object of this type registers the pattern.
template <typename Pattern>
struct PatternCreator {
  explicit PatternCreator(const std::string& name, bool enabled = true, bool mandatory = false) {
    detail::registerPattern(name, new Pattern, enabled || mandatory, kilnAbiVersion);
  }
};

}  // namespace popart
