// Operators that keep every element and only change where it is.
#include <algorithm>

#include "lib/ops/common.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

/// Resolves a data-dependent target shape, any entry of which may be 0 or -1 at run time.
Shape resolveWhileRunning(OpBuilder& op, const Shape& input, const Shape& wanted, bool zeroCopies,
                          const std::string& message) {
  Shape stated;
  Expr inferredCount;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    const Expr& entry = wanted[axis];
    op.require(entry + 1, message);
    const Expr isInferred = clamp(-entry, 0, 1);
    const Expr copied =
        zeroCopies && axis < input.size() ? input[axis] * (1 - clamp(max(entry, -entry), 0, 1)) : 0;
    stated.push_back(provablyNonNegative(entry) ? entry == 0 ? copied : entry
                                                : op.abbreviate(max(entry, 0) + copied + isInferred));
    inferredCount = inferredCount + isInferred;
  }
  op.require(1 - inferredCount, message);
  const Expr rest = floorDiv(product(input), max(product(stated), 1));
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (!provablyNonNegative(wanted[axis]))
      stated[axis] = op.abbreviate(stated[axis] + clamp(-wanted[axis], 0, 1) * (rest - 1));
  }
  return stated;
}

void reshape(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Shape wanted = op.sizes(1);
  const std::string message = concat("the shape ", x.shape, " must reshape to ", wanted);
  const bool zeroCopies = !op.attributes().flag("allowzero");
  const bool fromData = std::ranges::any_of(
      wanted, [](const Expr& entry) { return mentionsLateSize(entry) && entry.range().low < 0; });
  Shape shape = fromData ? resolveWhileRunning(op, x.shape, wanted, zeroCopies, message) : wanted;
  std::optional<size_t> inferred;
  for (size_t axis = 0; !fromData && axis < shape.size(); ++axis) {
    if (shape[axis] == -1) {
      if (inferred) throw InputError(message, ", which has more than one -1");
      inferred = axis;
      shape[axis] = 1;
    } else if (shape[axis] == 0 && zeroCopies) {
      if (axis >= x.rank()) throw InputError(message, ", whose 0 has no dimension to copy");
      shape[axis] = x.shape[axis];
    } else if (!shape[axis].isConstant() && zeroCopies && axis < x.rank() && shape[axis] != x.shape[axis]) {
      // A size that turns out to be 0 would mean "copy", which is the same only if the input's is 0 too.
      op.require(shape[axis] - min(x.shape[axis], 1), message);
    } else {
      op.require(shape[axis], message);
    }
  }
  if (inferred) {
    if (product(shape) == 0) throw InputError(message, ", whose -1 is ambiguous beside a 0");
    shape[*inferred] = floorDiv(product(x.shape), product(shape));
  }
  op.require(product(shape) - product(x.shape), message);
  op.require(product(x.shape) - product(shape), message);
  op.setOutput(0, reshaped(op, x, shape));
}

void flattenToMatrix(OpBuilder& op) {
  const Stage& x = op.input(0);
  const int64_t given = op.attributes().integer("axis", 1);
  const size_t axis = given == std::ssize(x.shape) ? x.rank() : toAxis(given, x.rank());
  op.setOutput(0, reshaped(op, x, {product(sublist(x.shape, 0, axis)), product(sublist(x.shape, axis))}));
}

void squeeze(OpBuilder& op) {
  const Stage& x = op.input(0);
  const bool named = op.hasInput(1) && op.constant(1).size() > 0;
  const Axes dropped = named ? toAxes(op.constant(1).integers(), x.rank()) : Axes();
  Axes kept;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Expr& dimension = x.shape[axis];
    if (contains(dropped, axis)) {
      op.requireEqual(dimension, 1, concat("the size of the squeezed axis ", axis, " and 1"));
    } else if (named || dimension != 1) {
      kept.push_back(axis);
    }
    if (!named && !dimension.isConstant()) {
      op.require(distance(dimension, 1) - 1,
                 concat("it names no axes, and the model was converted only for runs in which ", dimension,
                        " is not 1; name the axes, or pin the sizes with --input_shape"));
    }
  }
  op.output(x.type, pick(x.shape, kept),
            [&](const Indices& at) { return x(put(Indices(x.rank()), kept, at)); });
}

void unsqueeze(OpBuilder& op) {
  const Stage& x = op.input(0);
  const size_t rank = x.rank() + op.constant(1).size();
  const Axes added = toAxes(op.constant(1).integers(), rank);
  Axes kept = axisRange(0, rank);
  std::erase_if(kept, [&](size_t axis) { return contains(added, axis); });
  op.output(x.type, put(Shape(rank, 1), kept, x.shape), [&](const Indices& at) { return x(pick(at, kept)); });
}

const Stage& transposed(OpBuilder& op, const Stage& x, const Axes& order) {
  if (std::ranges::is_sorted(order))
    return x;  // NOLINT(bugprone-return-const-ref-from-parameter): the program owns it
  return op.compute(x.type, pick(x.shape, order), [&](const Indices& at) { return x(put(at, order, at)); });
}

void transpose(OpBuilder& op) {
  const Stage& x = op.input(0);
  Axes order = axisRange(0, x.rank());
  std::ranges::reverse(order);
  if (op.attributes().contains("perm")) order = toAxes(op.attributes().integers("perm"), x.rank());
  expectCount(order.size(), x.rank(), "axes in perm");
  op.setOutput(0, transposed(op, x, order));
}

/// Divides the dimension by `block`, and requires that there is no remainder.
Expr blocksIn(OpBuilder& op, const Expr& dimension, int64_t block) {
  op.require(-mod(dimension, block), concat("the dimension ", dimension, " must be a multiple of ", block));
  return floorDiv(dimension, block);
}

int64_t blockSize(const OpBuilder& op) {
  const int64_t block = op.attributes().get<int64_t>("blocksize");
  if (block < 1 || block > Expr::largestSize) throw InputError("its blocksize ", block, " is out of range");
  return block;
}

void depthToSpace(OpBuilder& op) {
  const Stage& x = op.input(0, 4, 4);
  const Shape& s = x.shape;
  const int64_t block = blockSize(op);
  const Expr channels = blocksIn(op, s[1], block * block);
  const Stage& moved =
      op.attributes().choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transposed(op, reshaped(op, x, {s[0], block, block, channels, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
          : transposed(op, reshaped(op, x, {s[0], channels, block, block, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  op.setOutput(0, reshaped(op, moved, {s[0], channels, s[2] * block, s[3] * block}));
}

void spaceToDepth(OpBuilder& op) {
  const Stage& x = op.input(0, 4, 4);
  const Shape& s = x.shape;
  const int64_t block = blockSize(op);
  const Expr rows = blocksIn(op, s[2], block);
  const Expr columns = blocksIn(op, s[3], block);
  const Stage& blocks = reshaped(op, x, {s[0], s[1], rows, block, columns, block});
  const Stage& moved = op.attributes().choice("mode", {"DCR", "CRD"}) == "DCR"
                           ? transposed(op, blocks, {0, 3, 5, 1, 2, 4})
                           : transposed(op, blocks, {0, 1, 3, 5, 2, 4});
  op.setOutput(0, reshaped(op, moved, {s[0], s[1] * block * block, rows, columns}));
}

Tensor* transposeGradient(Backward& b) {
  const Integers order = permutationOf(b.op);
  Integers inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return b.add("Transpose", {b.dy}, {{"perm", inverse}});
}

}  // namespace

void registerReshapes() {
  registerOp("DepthToSpace", depthToSpace);
  registerOp("Flatten", flattenToMatrix);
  registerOp("Reshape", reshape);
  registerOp("SpaceToDepth", spaceToDepth);
  registerOp("Squeeze", squeeze);
  registerOp("Transpose", transpose);
  registerOp("Unsqueeze", unsqueeze);

  registerProperties({"DepthToSpace", "SpaceToDepth"}, {MovesData});
  registerProperties({"Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"},
                     {MovesData, CarriesErrors, KeepsSignOfZero});
  registerGradient("Transpose", transposeGradient);
  for (const char* type : {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}) {
    registerGradient(type, [](Backward& b) { return b.reshapedLike(b.dy, b.x); });
  }
}

}  // namespace kiln::ops
