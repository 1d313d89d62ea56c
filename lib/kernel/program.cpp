#include "kiln/kernel/program.h"

#include "kiln/support/error.h"

namespace kiln {

Value Stage::operator()(const Indices& position) const {
  if (position.size() != rank()) {
    throw InputError("a tensor of shape ", shape, " is used where rank ", position.size(), " is needed");
  }
  // Nothing can be loaded from an empty tensor, so any value will do; a literal needs no buffer.
  for (const Expr& extent : shape) {
    if (extent == 0) return number(type, 0);
  }
  // Drivers fold x*0 to 0 even for NaN, so a real zero stays a load.
  if (data && data->size() == 1 && (!isReal(type) || data->realAt(0) != 0)) return literal(type, data->at(0));
  return Value({.opcode = Opcode::Load, .type = arithmeticType(type), .indices = position, .stage = this});
}

Stage& Program::input(ElementType type, Shape shape) {
  Stage& stage = stages_.emplace_back();
  stage.id = std::ssize(stages_) - 1;
  stage.label = label_;
  stage.segment = segment();
  stage.type = type;
  stage.shape = std::move(shape);
  return stage;
}

Stage& Program::constant(Array data) {
  Stage& stage = input(data.type(), toShape(data.shape()));
  stage.data = std::move(data);
  return stage;
}

Stage& Program::compute(ElementType type, Shape shape, const StageBody& body) {
  // The body comes first: stages that it makes must precede this one.
  Indices axes = indices(shape);
  Value value = body(axes);
  if (value.type() != arithmeticType(type)) {
    throw InputError("it gives ", value.type(), " data where ", type,
                     " is needed; check its operands' types");
  }
  Stage& stage = input(type, std::move(shape));
  stage.axes = std::move(axes);
  stage.body = std::move(value);
  return stage;
}

Stage& Program::pin(const Stage& stage) {
  Stage& copy = compute(stage.type, stage.shape, std::cref(stage));
  copy.isPinned = true;
  return copy;
}

void Program::copy(const Stage& source, const Stage& destination, const Expr& offset) {
  controls_.push_back({Control::Kind::Copy, {}, {offset}, &source, &destination});
}

void Program::read(const Stage& source, std::vector<Expr> sizes) {
  controls_.push_back({Control::Kind::Read, std::move(sizes), {}, &source});
}

void Program::set(std::vector<Expr> sizes, std::vector<Expr> values) {
  controls_.push_back({Control::Kind::Set, std::move(sizes), std::move(values)});
}

size_t Program::jumpIf(const Expr& condition, size_t target) {
  controls_.push_back({.kind = Control::Kind::Jump, .values = {condition}, .target = target});
  return controls_.size() - 1;
}

Expr Program::index(const Expr& extent) { return Expr::index(concat('i', variableCount_++), extent); }

Indices Program::indices(const Shape& extents) {
  Indices variables;
  variables.reserve(extents.size());
  for (const Expr& extent : extents) variables.push_back(index(extent));
  return variables;
}

}  // namespace kiln
