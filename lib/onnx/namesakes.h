// Axes that share a dim_param may differ, as they may in onnxruntime. So a model is first imported with a
// size for each axis. Those that its operators then tie together get one size again, which keeps the kernels
// simple.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

class Namesakes {
 public:
  /// With `areShared`, all the axes of a name have one size.
  explicit Namesakes(bool areShared) : areShared_(areShared) {}

  /// The size of the next axis that has this dim_param.
  Expr sizeFor(const std::string& hint);
  /// Whether any dim_param has been given several sizes.
  bool areApart() const;
  /// Joins the sizes that the model ties together, and starts again from the first axis. Returns whether it
  /// joined any.
  bool join(const Ir& ir);

 private:
  const std::string& leaderOf(const std::string& name) const { return leaders_.at(name); }
  bool joinThoseTiedBy(const Op& op, bool joinsBroadcasts);

  bool areShared_;
  std::map<std::string, int64_t> counts_;       ///< by hint
  std::map<std::string, std::string> leaders_;  ///< for each size, the one that stands for it
};

}  // namespace kiln
