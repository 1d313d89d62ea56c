#include "kiln/transforms/transforms.h"

#include <mutex>

#include "kiln/ir/transform.h"

namespace kiln {
namespace {

class Builtin : public Transform {
 public:
  Builtin(std::string name, bool (*function)(Graph&)) : name_(std::move(name)), function_(function) {}
  bool apply(Graph& graph) const override { return function_(graph); }
  std::string getName() const override { return name_; }

 private:
  std::string name_;
  bool (*function_)(Graph&);
};

}  // namespace

void registerBuiltinTransforms() {
  static std::once_flag once;
  std::call_once(once, [] {
    Transform::registerTransform(new Builtin("FoldBatchNormIntoConv", foldBatchNormIntoConv));
    Transform::registerTransform(new Builtin("FoldConstants", foldConstants));
    Transform::registerTransform(new Builtin("FoldShapes", foldShapes));
    Transform::registerTransform(new Builtin("Prune", prune));
    Transform::registerTransform(new Builtin("RemoveIdentities", removeIdentities));
  });
}

}  // namespace kiln
