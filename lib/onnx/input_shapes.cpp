#include "lib/onnx/input_shapes.h"

#include <algorithm>

#include "lib/expr/named_sizes.h"
#include "lib/expr/size_names.h"

namespace kiln {
namespace {

std::string toString(const Extents& extents) {
  Strings parts;
  for (const ExtentChoice& extent : extents) {
    const auto* fixed = std::get_if<int64_t>(&extent);
    const auto* name = std::get_if<std::string>(&extent);
    parts.push_back(fixed ? concat(*fixed) : name ? *name : "?");
  }
  return concat(parts);
}

}  // namespace

Extents declaredExtents(const onnx::ValueInfoProto& value) {
  Extents extents;
  for (const auto& dimension : value.type().tensor_type().shape().dim()) {
    ExtentChoice& extent = extents.emplace_back();
    const std::string& name = dimension.dim_param();
    // Converters write these placeholders for "unknown", which does not mean that two such sizes are equal.
    const bool named = !name.empty() && name != "?" && name != "None" && name != "-1" && name != "*";
    if (dimension.has_dim_value() && dimension.dim_value() >= 0) extent = dimension.dim_value();
    if (named) extent = name.starts_with(lateMark) ? "size" + name : name;
  }
  return extents;
}

InputShapes::InputShapes(const onnx::GraphProto& graph, const ImportOptions& options)
    : typicalSizes_(options.typicalSizes), chosen_(options.inputShapes) {
  for (const auto& [name, data] : options.boundInputs)
    chosen_[name] = Extents(data.shape().begin(), data.shape().end());
  if (options.batchSize) chooseBatch(graph, options);
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const auto found = chosen_.find(input.name());
    if (found != chosen_.end() && input.type().tensor_type().has_shape()) {
      notePins(input, found->second, options.boundInputs.contains(input.name()) ? "--bind" : "--input_shape");
    }
  }
}

Shape InputShapes::of(const onnx::ValueInfoProto& input, Namesakes& namesakes) const {
  const auto found = chosen_.find(input.name());
  Extents extents = declaredExtents(input);
  if (!input.type().tensor_type().has_shape()) {
    if (found == chosen_.end())
      throw InputError("it has no shape; give one with --input_shape ", input.name(), "=...");
    extents = found->second;
  }
  Shape shape;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    ExtentChoice extent = extents[axis];
    const auto* declared = std::get_if<std::string>(&extents[axis]);
    if (declared && pins_.contains(*declared) && pins_.at(*declared).size() == 1)
      extent = *pins_.at(*declared).begin();
    if (found != chosen_.end() && found->second[axis].index() != 0) extent = found->second[axis];

    const auto* fixed = std::get_if<int64_t>(&extent);
    const auto* name = std::get_if<std::string>(&extent);
    if (fixed && *fixed > Expr::largestSize)
      throw InputError("its dimension ", *fixed, " is over the limit of ", Expr::largestSize);
    // A name that the user pins is a requirement, not a hint.
    const bool isHint = declared && !pins_.contains(*declared) && input.type().tensor_type().has_shape();
    shape.push_back(fixed    ? Expr(*fixed)
                    : isHint ? namesakes.sizeFor(*declared)
                             : Expr::size(name ? *name
                                               : concat(input.name().starts_with(lateMark) ? "size" : "",
                                                        input.name(), "_dim", axis)));
    if (const Atom* size = shape.back().asAtom(); size && typicalSizes_.contains(hintOf(size->name)))
      shape.back() = withTypicalValue(*size, typicalSizes_.at(hintOf(size->name)));
  }
  return shape;
}

// An input whose dimension on that axis is fixed, or that has no such axis, is taken to have no batch.
void InputShapes::chooseBatch(const onnx::GraphProto& graph, const ImportOptions& options) {
  const ExtentChoice size = *options.batchSize;
  Strings others;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const Extents declared = declaredExtents(input);
    const auto rank = std::ssize(declared);
    const int64_t axis = options.batchAxis + (options.batchAxis < 0 ? rank : 0);
    const bool isWeight = options.boundInputs.contains(input.name()) ||
                          std::ranges::count(graph.initializer(), input.name(), &onnx::TensorProto::name) > 0;
    if (isWeight || axis < 0 || axis >= rank ||
        (std::holds_alternative<int64_t>(declared[axis]) && declared[axis] != size)) {
      others.push_back(concat(quote(input.name()), " is ", toString(declared)));
      continue;
    }
    Extents& chosen = chosen_.try_emplace(input.name(), rank).first->second;
    if (std::ssize(chosen) != rank) continue;  // notePins says so
    if (chosen[axis].index() != 0 && chosen[axis] != size) {
      throw UsageError("--batch_size ", *options.batchSize, " disagrees with --input_shape, which gives ",
                       quote(input.name()), " the shape ", toString(chosen), "; leave one out");
    }
    chosen[axis] = size;
  }
  if (std::ssize(others) < graph.input_size()) return;
  others.resize(std::min<size_t>(others.size(), 4));
  throw UsageError("--batch_size ", *options.batchSize, ": no input is dynamic on --batch_axis ",
                   options.batchAxis, " (", join(others), "); export the model with a dynamic batch");
}

void InputShapes::notePins(const onnx::ValueInfoProto& input, const Extents& chosen, const char* flag) {
  const Extents declared = declaredExtents(input);
  const auto mismatch = [&] {
    return UsageError(flag, " gives ", quote(input.name()), " the shape ", toString(chosen),
                      ", but the model declares ", toString(declared),
                      "; only dynamic dimensions can be set");
  };
  if (declared.size() != chosen.size()) throw mismatch();
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    if (chosen[axis].index() == 0) continue;
    if (std::holds_alternative<int64_t>(declared[axis]) && declared[axis] != chosen[axis]) throw mismatch();
    if (const auto* name = std::get_if<std::string>(&declared[axis])) pins_[*name].insert(chosen[axis]);
  }
}

}  // namespace kiln
