#include "kiln/ir/transform.h"

#include <popart/transforms/transform.hpp>

#include "lib/popart/handle_table.h"

namespace popart {
namespace {

static_assert(kilnAbiVersion == kiln::pluginAbiVersion);

/// Puts a PopART transform in kiln's one registry.
class Adapter : public kiln::Transform {
 public:
  explicit Adapter(popart::Transform* transform) : transform_(transform) {}

  bool apply(kiln::Graph& graph) const override {
    detail::Workspace workspace(graph.getIr());
    transform_->apply(workspace.tableOf(graph).graph());
    return workspace.commit();
  }
  std::size_t getId() const override { return transform_->getId(); }
  std::string getName() const override { return transform_->getName(); }

 private:
  std::unique_ptr<popart::Transform> transform_;
};

}  // namespace

bool Transform::registerTransform(Transform* transform, int abiVersion) {
  return kiln::checkAbiVersion(abiVersion) && transform &&
         kiln::Transform::registerTransform(new Adapter(transform));
}

}  // namespace popart
