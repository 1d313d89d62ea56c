// If and Loop become jumps. Whatever crosses one is copied into a stage that both sides know.
#include "kiln/ir/builder.h"
#include "lib/expr/wrapping.h"
#include "lib/lower/lowering.h"

namespace kiln {
namespace {

/// Sizes that are set together.
struct Assignment {
  std::vector<Expr> sizes;
  std::vector<Expr> values;

  /// Wherever the two differ, `shape` has a size that stands for the dimension in `actual`.
  void match(const Shape& shape, const Shape& actual) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == actual[axis]) continue;
      sizes.push_back(shape[axis]);
      values.push_back(actual[axis]);
    }
  }
};

/// The dimensions of a loop's stacked output that only its body knows, each with the size that stands for it
/// outside.
std::vector<std::pair<Expr, Expr>> stackedSizes(const Op& loop, size_t output) {
  const Shape& inner = loop.bodies()[0]->outputs()[1 + output]->shape();
  std::vector<std::pair<Expr, Expr>> sizes;
  for (size_t axis = 0; axis < inner.size(); ++axis) {
    const Expr& outer = loop.output(output)->shape()[1 + axis];
    if (outer != inner[axis]) sizes.emplace_back(outer, inner[axis]);
  }
  return sizes;
}

/// The only element, if it needs no reading.
std::optional<Expr> knownElement(const Tensor* tensor) {
  if (const auto values = integerValues(tensor)) return values->at(0);
  return tensor->facts().elements ? std::optional(tensor->facts().elements->at(0)) : std::nullopt;
}

/// What a trip appends to a carried value, if it leaves all that is there in its place. Otherwise null.
const Tensor* appendedPart(const Tensor& before, const Tensor& after) {
  const Op* op = after.producer();
  if (!op || op->type() != "Concat" || op->inputs().size() != 2 || op->input(0) != &before) return nullptr;
  const size_t axis = positiveAxis(op->attributes().get<int64_t>("axis"), std::ssize(after.shape()));
  return product(sublist(after.shape(), 0, axis)) == 1 ? op->input(1) : nullptr;
}

}  // namespace

/// 1 or 0. If it comes from data, it is read into `size`.
Expr Lowering::truthOf(const Tensor* condition, const Expr& size) {
  if (!condition) return 1;
  if (const auto known = knownElement(condition)) return *known;
  const Stage& flag = stageOf(condition);
  program_.setLabel(flag.label);
  const Stage& wide = program_.compute(ElementType::Int32, {}, [&](const Indices&) {
    return cast(flag(Indices(flag.rank())), ElementType::Int32);
  });
  program_.read(program_.pin(wide), {size});
  return size;
}

void Lowering::addBody(const Op& op, const Graph& body) {
  for (size_t back = 1; back <= op.captureCount(); ++back) {
    stages_[body.inputs()[body.inputs().size() - back]] = &stageOf(op.input(op.inputs().size() - back));
  }
  for (const Op* inner : body.ops()) addOp(*inner);
}

void Lowering::addBranch(const Op& op) {
  const Expr truth = truthOf(op.input(0), Expr::size(concat(lateMark, op.id(), ".holds")));
  program_.setLabel("If " + op.output()->name());
  for (const Tensor* output : op.outputs())
    stages_[output] = &program_.input(output->type(), output->shape());
  const auto addSide = [&](const char* name) {
    const Graph& body = *op.attributes().get<Graph*>(name);
    std::vector<State> states = statesOfBranch(op, body);
    states_.swap(states);
    addBody(op, body);
    states_.swap(states);
    Stages results;
    for (size_t i = 0; i < body.outputs().size(); ++i)
      results.push_back(isStateOfBranches(*op.output(i)) ? nullptr : &pinned(body.outputs()[i]));
    finishStates(states);
    Assignment extents;
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i]) {
        matchStateSize(*op.output(i), body, extents.sizes, extents.values);
        continue;
      }
      program_.copy(*results[i], *stages_[op.output(i)]);
      extents.match(op.output(i)->shape(), results[i]->shape);
    }
    program_.set(extents.sizes, extents.values);
  };
  const size_t toElse = program_.jumpIf(1 - truth);
  addSide("then_branch");
  const size_t toEnd = program_.jumpIf(1);
  program_.land(toElse);
  addSide("else_branch");
  program_.land(toEnd);
}

void Lowering::addLoop(const Op& op) {
  const Graph& body = *op.attributes().get<Graph*>("body");
  const size_t carried = body.inputs().size() - 2 - op.captureCount();
  const Expr iteration = body.localSize("i");
  const Expr goesOn = body.localSize("holds");
  const Expr most = op.input(0)
                        ? clamp(unwrapped(knownElement(op.input(0)).value()).value, 0, Expr::largestSize)
                        : Expr::largestSize;
  for (const Requirement& requirement : op.requirements()) require(op, requirement, program_.segment());

  Stages values;
  for (size_t i = 0; i < carried; ++i) values.push_back(&pinned(op.input(2 + i)));
  Assignment start{{iteration, goesOn}, {0, truthOf(op.input(1), goesOn)}};
  program_.setLabel("Loop " + op.output()->name());
  Stages places;
  for (size_t i = 0; i < op.outputs().size(); ++i) {
    const Tensor* model = i < carried ? body.inputs()[2 + i] : op.output(i);
    places.push_back(stages_[model] = &program_.input(model->type(), model->shape()));
    if (i >= carried) {
      for (const auto& [size, extent] : stackedSizes(op, i)) start.match({size}, {0});
      continue;
    }
    program_.copy(*values[i], *places[i]);
    start.match(model->shape(), values[i]->shape);
  }
  program_.set(start.sizes, start.values);

  const size_t top = program_.segment();
  const size_t toEnd = program_.jumpIf(1 - clamp(most - iteration, 0, goesOn));
  stages_[body.inputs()[0]] =
      &program_.compute(ElementType::Int64, {}, [&](const Indices&) { return indexValue(iteration); });
  stages_[body.inputs()[1]] = &program_.constant(Array::ofIntegers(ElementType::Bool, {}, {1}));
  addBody(op, body);
  values.clear();
  std::vector<Expr> offsets;
  for (size_t i = 0; i < places.size(); ++i) {
    const Tensor* result = body.outputs()[1 + i];
    const Tensor* part = i < carried ? appendedPart(*body.inputs()[2 + i], *result) : nullptr;
    // A tensor that is already in memory before the loop needs no kernel.
    const bool isStored =
        part && !stageOf(part).body && !stageOf(part).data && stageOf(part).id < places[0]->id;
    values.push_back(isStored ? &stageOf(part) : &pinned(part ? part : result));
    offsets.push_back(part          ? product(places[i]->shape)
                      : i < carried ? 0
                                    : iteration * product(result->shape()));
  }
  Assignment next{{iteration, goesOn}, {iteration + 1, truthOf(body.outputs()[0], goesOn)}};
  for (size_t i = carried; i < places.size(); ++i) {
    for (const auto& [size, extent] : stackedSizes(op, i)) {
      const std::string message = concat(quote(body.outputs()[1 + i]->name()),
                                         " is stacked, so its shape must be the same in every iteration");
      require(op, {-min(iteration, max(size - extent, extent - size)), message}, program_.segment());
      next.match({size}, {extent});
    }
  }
  for (size_t i = 0; i < places.size(); ++i) {
    program_.copy(*values[i], *places[i], offsets[i]);
    if (i < carried) next.match(places[i]->shape, body.outputs()[1 + i]->shape());
  }
  program_.set(next.sizes, next.values);
  program_.describeLoop({toEnd, program_.jumpIf(1, top), iteration, most, goesOn});
  program_.land(toEnd);

  Assignment last;
  for (size_t i = 0; i < places.size(); ++i) {
    const Shape& shape = op.output(i)->shape();
    if (i < carried) {
      last.match(shape, places[i]->shape);
      stages_[op.output(i)] = &program_.compute(places[i]->type, shape, std::cref(*places[i]));
    } else if (shape[0] != most) {
      last.match({shape[0]}, {iteration});
    }
  }
  program_.set(last.sizes, last.values);
}

}  // namespace kiln
