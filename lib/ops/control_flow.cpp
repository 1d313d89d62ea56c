// The shape rules of the operators that hold graphs. lib/lower turns If and Loop into steps of the plan.
//
//   Call(captured...)                           the body takes (captured...)
//   If(condition, captured...)                  each branch takes (captured...)
//   Loop(trips, condition, carried..., captured...)
//                                               the body takes (iteration, condition, carried...,
//                                               captured...) and gives (condition, carried..., stacked...)
#include <algorithm>

#include "lib/ops/common.h"

namespace kiln::ops {
namespace {

const Graph& bodyOf(const Op& op, const char* name = "body") { return *op.attributes().get<Graph*>(name); }

/// Whether an extent of a body means the same outside it: it has no late size but those of the operands.
bool isKnownOutside(const Op& op, const Expr& extent) {
  bool known = true;
  forEachVariable(extent, [&](const Atom& atom) {
    const auto hasIt = [&](const Tensor* input) {
      return input &&
             std::ranges::any_of(joined(input->shape(), input->facts().elements.value_or(Shape())),
                                 [&](const Expr& expr) { return expr.mentions(Expr::size(atom.name)); });
    };
    known = known && (!atom.name.starts_with(lateMark) || std::ranges::any_of(op.inputs(), hasIt));
  });
  return known;
}

void expectCondition(ElementType type, const Shape& shape) {
  if (type != ElementType::Bool || product(shape) != 1)
    throw InputError("its condition is ", type, shape, ", not one bool");
}

void call(OpBuilder& op) {
  const Graph& body = bodyOf(op.op());
  expectCount(op.inputCount(), body.inputs().size(), "inputs");
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    const Tensor& result = *body.outputs()[i];
    Stage& stage = op.program().input(result.type(), result.shape());
    stage.elements = result.facts().symbolic();
    op.setOutput(i, stage);
  }
}

Tensors inlineCall(GraphBuilder& builder, const Op& op) {
  return inlineGraph(bodyOf(op), builder.graph(), op.inputs());
}

void branch(OpBuilder& op) {
  expectCondition(op.input(0).type, op.input(0).shape);
  const Graph& taken = bodyOf(op.op(), "then_branch");
  const Graph& other = bodyOf(op.op(), "else_branch");
  for (const Graph* body : {&taken, &other}) {
    expectCount(op.inputCount(), body->inputs().size() + 1, "inputs");
    expectCount(op.outputCount(), body->outputs().size(), "outputs");
  }
  for (size_t i = 0; i < op.outputCount(); ++i) {
    const Tensor& first = *taken.outputs()[i];
    const Tensor& second = *other.outputs()[i];
    if (first.type() != second.type() || first.rank() != second.rank()) {
      throw InputError("its branches give ", first.type(), first.shape(), " and ", second.type(),
                       second.shape(), ", so ", howToMakeKnown(op.op().input(0)));
    }
    Shape shape = first.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != second.shape()[axis] || !isKnownOutside(op.op(), shape[axis]))
        shape[axis] = op.newSize();
    }
    op.setOutput(i, op.program().input(first.type(), shape));
  }
}

Shape finalShape(OpBuilder& op, const Graph& body, size_t carried) {
  const Tensor& before = *body.inputs()[2 + carried];
  const Tensor& after = *body.outputs()[1 + carried];
  Shape shape = before.shape();
  bool fits = before.type() == after.type() && before.rank() == after.rank();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = body.isLocalSize(shape[axis]) || shape[axis] == after.shape()[axis];
    if (body.isLocalSize(shape[axis])) shape[axis] = op.newSize();
  }
  if (!fits) {
    throw InputError("its body turns ", quote(before.name()), " from ", before.type(), before.shape(),
                     " into ", after.type(), after.shape(),
                     "; a carried value must keep its type and its rank");
  }
  return shape;
}

void loop(OpBuilder& op) {
  const Graph& body = bodyOf(op.op());
  expectCount(std::max<size_t>(op.inputCount(), 2), body.inputs().size(), "inputs");
  const size_t carried = body.inputs().size() - 2 - op.op().captureCount();
  if (body.outputs().size() <= carried)
    throw InputError("its body must give a condition and every carried value");
  expectCondition(body.outputs()[0]->type(), body.outputs()[0]->shape());
  if (op.hasInput(1)) expectCondition(op.input(1).type, op.input(1).shape);
  const bool neverBreaks =
      (!op.hasInput(1) || isFilledWith(op.op().input(1), 1)) && isFilledWith(body.outputs()[0], 1);
  const Expr most = op.hasInput(0) ? clamp(scalarSize(op, 0), 0, Expr::largestSize) : Expr::largestSize;
  if (neverBreaks && most == Expr::largestSize)
    throw InputError("it never ends; give it a trip count or a condition");
  const Expr trips = neverBreaks ? most : op.newSize();

  for (size_t i = 0; i + 1 < body.outputs().size(); ++i) {
    const Tensor& result = *body.outputs()[1 + i];
    Shape shape = i < carried ? finalShape(op, body, i) : joined({trips}, result.shape());
    for (size_t axis = 1; i >= carried && axis < shape.size(); ++axis) {
      if (!isKnownOutside(op.op(), shape[axis])) shape[axis] = op.newSize();
    }
    op.setOutput(i, op.program().input(result.type(), shape));
  }
}

/// A size cannot be negative, so the bits of each float are read as their magnitude and their sign.
void readFloatBits(OpBuilder& op) {
  const Stage& x = op.input(0);
  const std::vector<Expr> parts =
      op.readBack(op.compute(ElementType::Int32, {product(x.shape), 2}, [&](const Indices& at) {
        const Value bits = bitcast(x(unflatten(at[0], x.shape)), ElementType::Uint32);
        const Value magnitude = apply(Opcode::And, bits, number(ElementType::Uint32, INT32_MAX));
        const Value sign = apply(Opcode::ShiftRight, bits, number(ElementType::Uint32, 31));
        return cast(guard({-at[1]}, magnitude, sign), ElementType::Int32);
      }));
  std::vector<Expr> bits;
  for (size_t i = 0; i < parts.size(); i += 2) bits.push_back(parts[i] + min(parts[i + 1], 1) * INT32_MIN);
  op.output(x.type, x.shape, std::cref(x)).elements = bits;
}

/// The identity, after which the elements are known in terms of sizes. They stop at the largest size, which
/// makes no difference to an extent or to the bound of a slice.
void readSizes(OpBuilder& op) {
  const Stage& x = op.input(0);
  if (x.type == ElementType::Float32) return readFloatBits(op);
  const Stage& parts = op.compute(ElementType::Int32, {product(x.shape), 2}, [&](const Indices& at) {
    const Value value =
        clip(cast(x(unflatten(at[0], x.shape)), ElementType::Int64), -Expr::largestSize, Expr::largestSize);
    return cast(clip(value * indexValue(1 - 2 * at[1]), 0, Expr::largestSize), ElementType::Int32);
  });
  const std::vector<Expr> sizes = op.readBack(parts);
  std::vector<Expr> elements;
  for (size_t i = 0; i < sizes.size(); i += 2) elements.push_back(sizes[i] - sizes[i + 1]);
  op.output(x.type, x.shape,
            [&](const Indices& at) { return cast(elementOf(elements, flatten(at, x.shape)), x.type); });
}

/// The identity, as far as the graph can tell. Its second input is the shape that `trueShapeOf` finds.
void restoreRank(OpBuilder& op) {
  const Stage& x = op.input(0);
  op.input(1, 1, 1);
  op.output(x.type, x.shape, std::cref(x));
}

/// The identity, but an error in a run where its second input is false.
void requireCondition(OpBuilder& op) {
  const Stage& x = op.input(0);
  op.require(scalarSize(op, 1) - 1, op.attributes().get<std::string>("message"));
  op.output(x.type, x.shape, std::cref(x));
}

/// ONNX has no assertion, but squeezing an axis of length 2 fails in any runtime.
Tensors spellOutRequirement(GraphBuilder& b, const Op& op) {
  Tensor* count = b.add("Where", {b.add("Reshape", {op.input(1), Integers{1}}), Integers{1}, Integers{2}});
  const size_t rank = op.input(0)->rank();
  Tensor* shape = rank == 0 ? count : b.add("Concat", {count, Integers(rank, 1)}, {{"axis", 0}});
  return {b.add("Squeeze", {b.add("Expand", {op.input(0), shape}), Integers{0}})};
}

}  // namespace

void registerControlFlow() {
  registerOp("Call", call);
  registerOp("If", branch);
  registerOp("Loop", loop);
  registerOp("ReadSizes", readSizes);
  registerOp("Require", requireCondition);
  registerDecomposition("Require", {spellOutRequirement, neverWhole});
  registerGradient("Require", [](Backward& b) { return b.dy; });
  registerOp("RestoreRank", restoreRank);
  registerDecomposition("Call", {.build = inlineCall, .hasNoKernel = true});
}

}  // namespace kiln::ops
