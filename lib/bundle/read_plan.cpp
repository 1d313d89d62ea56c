#include <algorithm>

#include "kiln/support/error.h"
#include "lib/bundle/decode.h"
#include "lib/expr/named_sizes.h"

namespace kiln::manifest {
namespace {

bool isWellFormed(const Step& step, const Bundle& bundle) {
  switch (step.kind) {
    case Step::Kind::Dispatch: {
      const KernelCode& kernel = bundle.kernels[step.kernel];
      const bool hasTable = !step.table.empty();
      return std::ssize(step.reads) + std::ssize(step.writes) + (hasTable ? 1 : 0) == kernel.bufferCount &&
             std::ssize(step.sizes) == kernel.sizeCount &&
             kernel.hasUniform == (hasTable && kernel.access == BufferAccess::Descriptors);
    }
    case Step::Kind::Copy:
      return step.reads.size() == 1 && step.writes.size() == 1 && step.reads[0].bytes == step.writes[0].bytes;
    case Step::Kind::Read: return step.reads.size() == 1 && step.reads[0].bytes == 4 * std::ssize(step.names);
    case Step::Kind::Set: return step.names.size() == step.sizes.size();
    default: return step.sizes.size() == 1;
  }
}

const Json& listOrNone(const Json& json, const char* key) {
  static const Json none = Json::array();
  return json.contains(key) ? json.at(key) : none;
}

class PlanDecoder {
 public:
  explicit PlanDecoder(const Bundle& bundle) : bundle_(bundle) {}

  Plan decode(const Json& json) {
    for (const Json& definition : listOrNone(json, "named_sizes"))
      namedSizes_.push_back(named(expr(definition)));
    plan_.name = json.at("name").get<std::string>();
    plan_.tensorBytes = exprs(json.at("tensor_bytes"));
    for (const Json& item : json.at("inputs")) plan_.inputs.push_back(port(item));
    for (const Json& item : json.at("outputs")) plan_.outputs.push_back(port(item));
    for (const Json& item : json.at("requirements"))
      plan_.requirements.push_back({expr(item.at("non_negative")), item.at("message").get<std::string>()});
    for (const Json& item : json.at("steps")) plan_.steps.push_back(step(item, json.at("steps").size()));
    for (const Json& item : json.at("states")) plan_.states.push_back(state(item));
    return std::move(plan_);
  }

 private:
  Expr expr(const Json& json) const { return decodeExpr(json, namedSizes_); }
  std::vector<Expr> exprs(const Json& list) const { return decodeExprs(list, namedSizes_); }
  int64_t tensor(const Json& json) const { return indexBelow(json, plan_.tensorBytes.size(), "tensor"); }
  int64_t weight(const Json& json) const { return indexBelow(json, bundle_.weights.size(), "weight"); }

  std::vector<BufferRange> ranges(const Json& list) const {
    std::vector<BufferRange> result;
    for (const Json& json : list) {
      const bool isWeight = json.contains("weight");
      const int64_t index = isWeight ? weight(json.at("weight")) : tensor(json.at("tensor"));
      result.push_back({isWeight, index, expr(json.at("offset")), expr(json.at("bytes"))});
    }
    return result;
  }

  Step step(const Json& json, size_t stepCount) const {
    Step result{static_cast<Step::Kind>(positionIn(stepKinds, json.at("kind"))),
                json.at("label").get<std::string>(), ranges(listOrNone(json, "reads")),
                ranges(listOrNone(json, "writes")), exprs(listOrNone(json, "sizes"))};
    listOrNone(json, "names").get_to(result.names);
    if (json.contains("operations")) result.operations = expr(json.at("operations"));
    if (json.contains("traffic")) result.traffic = expr(json.at("traffic"));
    if (result.kind == Step::Kind::Jump) result.target = indexBelow(json.at("target"), stepCount + 1, "step");
    if (result.kind == Step::Kind::Dispatch) {
      result.kernel = indexBelow(json.at("kernel"), bundle_.kernels.size(), "kernel");
      result.table = exprs(listOrNone(json, "table"));
      for (size_t axis = 0; axis < result.grid.size(); ++axis)
        result.grid[axis] = expr(json.at("grid").at(axis));
    }
    if (!isWellFormed(result, bundle_) || std::ranges::any_of(result.writes, &BufferRange::isWeight))
      throw InputError("the step ", quote(result.label), " has the wrong operands");
    return result;
  }

  Port port(const Json& json) const {
    Port result{json.at("name").get<std::string>(), decodeType(json.at("type")), exprs(json.at("shape")),
                tensor(json.at("tensor"))};
    if (json.contains("default")) {
      result.defaultWeight = weight(json.at("default").at("weight"));
      json.at("default").at("shape").get_to(result.defaultShape);
    }
    if (json.contains("rank")) result.rank = expr(json.at("rank"));
    return result;
  }

  State state(const Json& json) const {
    const Port before = port(json);
    State result{before.name, before.type, before.shape, exprs(json.at("next_shape")), before.tensor};
    if (result.nextShape.size() != before.shape.size())
      throw InputError("the state ", quote(before.name), " changes its rank");
    if (json.contains("axis"))
      result.axis = indexBelow(json.at("axis"), std::max<size_t>(before.shape.size(), 1), "axis");
    result.isKept = json.value("is_kept", false);
    return result;
  }

  const Bundle& bundle_;
  Plan plan_;
  std::vector<Expr> namedSizes_;
};

}  // namespace

Plan decodePlan(const Json& json, const Bundle& bundle) { return PlanDecoder(bundle).decode(json); }

}  // namespace kiln::manifest
