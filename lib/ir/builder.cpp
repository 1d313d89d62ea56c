#include "kiln/ir/builder.h"

#include <algorithm>
#include <numeric>

#include "lib/support/error_context.h"

namespace kiln {
namespace {

const Tensor* typeModel(const std::vector<Source>& inputs) {
  const Tensor* model = nullptr;
  for (const Source& input : inputs) {
    const auto* tensor = std::get_if<Tensor*>(&input);
    if (tensor && *tensor &&
        (!model || model->type() == ElementType::Bool ||
         (!isReal(model->type()) && isReal((*tensor)->type()))))
      model = *tensor;
  }
  if (!model) throw InternalError("a number needs a tensor beside it to take its type from");
  return model;
}

}  // namespace

Integers allAxes(size_t rank) {
  Integers axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Integers axesFrom(int64_t first, size_t rank) {
  Integers axes = allAxes(rank);
  std::erase_if(axes, [&](int64_t axis) { return axis < positiveAxis(first, rank); });
  return axes;
}

Integers lastAxesSwapped(size_t rank) {
  Integers order = allAxes(rank);
  std::swap(order[rank - 2], order.back());
  return order;
}

Integers slicedAxesOf(const Op& slice) {
  Integers axes =
      integerValues(slice.input(3)).value_or(allAxes(product(slice.input(1)->shape()).constant()));
  for (int64_t& axis : axes) axis = positiveAxis(axis, slice.input(0)->rank());
  return axes;
}

Op* GraphBuilder::addOp(const std::string& type, const std::vector<Source>& inputs, Attributes attributes,
                        size_t outputCount) {
  OpSpec spec{type, {}, std::move(attributes), Strings(outputCount), name_};
  for (const Source& input : inputs) {
    if (const auto* tensor = std::get_if<Tensor*>(&input)) {
      spec.inputs.push_back(*tensor);
    } else if (const auto* number = std::get_if<double>(&input)) {
      spec.inputs.push_back(scalar(typeModel(inputs), *number));
    } else {
      const auto* list = std::get_if<Integers>(&input);
      spec.inputs.push_back(graph_.addWeight(list ? Array::ofList(*list) : std::get<Array>(input)));
    }
  }
  return added_.emplace_back(withContext("adding a " + type, [&] { return graph_.addOp(std::move(spec)); }));
}

std::optional<double> scalarValue(const Tensor* tensor) {
  if (!tensor || !tensor->facts().value || tensor->facts().value->size() != 1) return std::nullopt;
  return tensor->facts().value->realAt(0);
}

bool isFilledWith(const Tensor* tensor, double value) {
  if (!tensor || !tensor->facts().value) return false;
  const Array& data = *tensor->facts().value;
  for (int64_t i = 0; i < data.size(); ++i) {
    if (data.realAt(i) != value) return false;
  }
  return true;
}

std::optional<Integers> integerValues(const Tensor* tensor) {
  if (!tensor || !tensor->facts().value) return std::nullopt;
  return tensor->facts().value->integers();
}

Integers permutationOf(const Op& transpose) {
  Integers order = allAxes(transpose.input(0)->rank());
  std::ranges::reverse(order);
  order = transpose.attributes().integers("perm", order);
  for (int64_t& axis : order) axis = positiveAxis(axis, order.size());
  return order;
}

Integers reducedAxesOf(const Op& reduction) {
  const size_t rank = reduction.input(0)->rank();
  Integers axes = integerValues(reduction.input(1)).value_or(Integers());
  if (axes.empty() && !reduction.attributes().flag("noop_with_empty_axes")) return allAxes(rank);
  for (int64_t& axis : axes) axis = positiveAxis(axis, rank);
  std::ranges::sort(axes);
  return axes;
}

}  // namespace kiln
