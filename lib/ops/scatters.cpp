// Operators that write at positions given by data. A position outside the tensor is skipped.
#include "lib/ops/sorting.h"
#include "lib/ops/window.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

std::optional<Opcode> combinerOf(const std::string& name, ElementType type) {
  if (name == "none") return std::nullopt;
  if (name == "add") return type == Bool ? Max : Add;
  if (name == "mul") return type == Bool ? Min : Mul;
  return name == "max" ? Max : Min;
}

/// A row-major offset, built axis by axis.
class Offset {
 public:
  void add(const Expr& index, const Expr& extent) { value_ = value_ * asInt32(extent) + asInt32(index); }

  void addFromData(const Value& index, const Expr& extent) {
    const Value count = countAs(index.type(), extent);
    isInside_ = both(isInside_, both(lessEqual(-count, index), less(index, count)));
    value_ = value_ * asInt32(extent) + cast(where(less(index, 0), index + count, index), Int32);
  }

  Value finish() const { return where(isInside_, value_, -1); }

 private:
  Value value_ = number(Int32, 0);
  Value isInside_ = number(Bool, 1);
};

/// Says where the update at each position of `shape` goes. Two updates can collide only if their positions
/// differ along `meeting`.
struct Placement {
  Shape shape;
  Axes meeting;
  std::function<Offset(const Indices&)> offsetOf;
  Expr run = 1;  ///< so many updates in a row go to adjacent elements, from a multiple of this
};

/// Sorts the updates by where they go. Each element then finds its own, so all elements work side by side.
const Stage& combinedBySorting(OpBuilder& op, const Stage& x, const Placement& placement,
                               const StageBody& update, Opcode combiner) {
  const Expr& run = placement.run;
  const Expr count = floorDiv(product(placement.shape), max(run, 1));
  const Stage& offsets = op.compute(Int32, {count}, [&](const Indices& at) {
    return placement.offsetOf(unflatten(at[0] * run, placement.shape)).finish();
  });
  const Sorted sorted = sortByKeys(op, offsets, unsortedOrder(op, {count}));
  const Stage& firsts = op.compute(Int32, {floorDiv(product(x.shape), max(run, 1))}, [&](const Indices& at) {
    const Expr trial = op.program().index(count);
    return search(trial, lessEqual(asInt32(at[0] * run), sorted.keys({trial})));
  });
  return op.compute(x.type, x.shape, [&](const Indices& at) {
    const Expr offset = flatten(at, x.shape);
    const Expr row = floorDiv(offset, run);
    const Expr step = op.program().index(count);
    const Value place = firsts({row}) + asInt32(step);
    const Value isOwn = both(less(place, asInt32(count)),
                             equal(loadAtOffset(op, sorted.keys, {}, place), asInt32(row * run)));
    const Value term =
        atPosition(op, loadAtOffset(op, sorted.payload, {}, place), count, [&](const Expr& number) {
          return update(unflatten(number * run + mod(offset, run), placement.shape));
        });
    return foldWhile(step, isOwn, combiner, x(at), term);
  });
}

/// With a combiner, the updates that can collide are applied in order.
const Stage& placed(OpBuilder& op, const Stage& x, const Placement& placement, const StageBody& update,
                    std::optional<Opcode> combiner) {
  constexpr int64_t longestWalk = 256;
  const Axes ordered = combiner ? placement.meeting : Axes();
  if (combiner && op.program().isForManyThreads() &&
      !provablyLess(product(pick(placement.shape, ordered)), longestWalk + 1))
    return combinedBySorting(op, x, placement, update, *combiner);
  const Stage& base = op.program().pin(x);
  const Indices at = op.program().indices(placement.shape);
  const Value body = scatter(base, put(at, ordered, Indices(ordered.size())), pick(at, ordered),
                             placement.offsetOf(at).finish(), update(at), combiner);
  Stage& result = op.compute(x.type, x.shape, [&](const Indices&) { return Value(body); });
  result.isPinned = true;
  return result;
}

/// Averages each element with its updates. The mean of integers rounds down.
const Stage& averaged(OpBuilder& op, const Stage& x, const Stage& updates, const Placement& placement) {
  const StageBody one = [](const Indices&) { return number(Int32, 1); };
  const Stage& counts = placed(op, op.compute(Int32, x.shape, one), placement, one, Add);
  const ElementType wide = isReal(x.type) ? arithmeticType(x.type) : x.type == Uint64 ? Uint64 : Int64;
  using Term = std::function<Value(const Value& value, const Value& count)>;
  const auto sumOf = [&](const Term& term) -> const Stage& {
    const Stage& own = op.compute(
        wide, x.shape, [&](const Indices& at) { return term(cast(x(at), wide), cast(counts(at), wide)); });
    const StageBody update = [&](const Indices& at) {
      const Value count = loadAtOffset(op, counts, {}, placement.offsetOf(at).finish());
      return term(cast(updates(at), wide), cast(count, wide));
    };
    return placed(op, own, placement, update, Add);
  };
  if (isReal(wide)) {
    const Stage& sums = sumOf([](const Value& value, const Value&) { return Value(value); });
    return op.compute(x.type, x.shape, [&](const Indices& at) { return sums(at) / cast(counts(at), wide); });
  }
  // Quotients and remainders are summed apart, because the plain sum may overflow.
  const Stage& quotients = sumOf([](const Value& value, const Value& count) { return value / count; });
  const Stage& rests =
      sumOf([](const Value& value, const Value& count) { return apply(Remainder, value, count); });
  return op.compute(x.type, x.shape, [&](const Indices& at) {
    const Value count = cast(counts(at), wide);
    const Value rest = where(less(rests(at), 0), rests(at) - count + 1, rests(at));
    return cast(quotients(at) + rest / count, x.type);
  });
}

const Stage& scattered(OpBuilder& op, const Stage& x, const Stage& updates, const Axes& meeting,
                       const std::function<Offset(const Indices&)>& offsetOf, const Expr& run = 1) {
  const std::string name = op.attributes().choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const Placement placement{updates.shape, meeting, offsetOf, run};
  if (name != "mean") return placed(op, x, placement, std::cref(updates), combinerOf(name, x.type));
  if (x.type == Bool || updates.type != x.type)
    throw InputError("it cannot take the mean of ", x.type, " and ", updates.type);
  return averaged(op, x, updates, placement);
}

void scatterElements(OpBuilder& op) {
  const Stage& x = op.input(0, 1);
  const Stage& indices = op.input(1, x.rank(), x.rank());
  const size_t axis = toAxis(op.attributes().integer("axis", 0), x.rank());
  for (size_t other = 0; other < x.rank(); ++other) {
    if (other != axis)
      op.require(x.shape[other] - indices.shape[other],
                 concat("the indices ", indices.shape, " must fit inside the data ", x.shape));
  }
  requireIndicesInRange(op, indices, {x.shape[axis]});
  op.setOutput(0, scattered(op, x, requireShape(op, 2, indices.shape), {axis}, [&](const Indices& at) {
                 Offset offset;
                 for (size_t i = 0; i < x.rank(); ++i) {
                   if (i == axis) {
                     offset.addFromData(indices(at), x.shape[i]);
                   } else {
                     offset.add(at[i], x.shape[i]);
                   }
                 }
                 return offset;
               }));
}

void scatterTuples(OpBuilder& op) {
  const Stage& x = op.input(0, 1);
  const Stage& indices = op.input(1, 1);
  const size_t tupleAxis = indices.rank() - 1;
  const int64_t length = indices.shape.back().constant();
  if (!indices.shape.back().isConstant() || length > std::ssize(x.shape)) {
    throw InputError("indices of shape ", indices.shape, " do not fit data of shape ", x.shape);
  }
  const Stage& updates =
      requireShape(op, 2, joined(sublist(indices.shape, 0, tupleAxis), sublist(x.shape, length)));
  requireIndicesInRange(op, indices, sublist(x.shape, 0, length));
  const auto offsetOf = [&](const Indices& at) {
    Offset offset;
    for (int64_t i = 0; i < length; ++i)
      offset.addFromData(indices(joined(sublist(at, 0, tupleAxis), {i})), x.shape[i]);
    for (size_t i = length; i < x.rank(); ++i) offset.add(at[tupleAxis + i - length], x.shape[i]);
    return offset;
  };
  op.setOutput(
      0, scattered(op, x, updates, axisRange(0, tupleAxis), offsetOf, product(sublist(x.shape, length))));
}

void unpool(OpBuilder& op) {
  const Stage& x = op.input(0, 3);
  const Stage& indices = requireShape(op, 1, x.shape);
  const Window window(op.attributes(), toShape(op.attributes().get<Integers>("kernel_shape")));
  expectCount(window.rank(), x.rank() - 2, "kernel axes");
  Shape implied = x.shape;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    implied[2 + axis] = (x.shape[2 + axis] - 1) * window.strides[axis] + window.kernel[axis] -
                        window.padBefore[axis] - window.padAfter[axis];
  }
  const Shape shape = op.hasInput(2) ? op.sizes(2) : implied;
  expectCount(shape.size(), x.rank(), "output dimensions");
  const Stage& zeros = op.compute(x.type, shape, [&](const Indices&) { return number(x.type, 0); });
  op.setOutput(0, scattered(op, zeros, x, {}, [&](const Indices& at) {
                 Offset offset;
                 offset.addFromData(indices(at), product(shape));
                 return offset;
               }));
}

void updateCache(OpBuilder& op) {
  const Stage& cache = op.input(0, 2);
  const size_t axis = toAxis(op.attributes().integer("axis", -2), cache.rank());
  if (axis == 0) throw InputError("its axis must not be 0, which is the batch axis");
  const Expr length = op.input(1, cache.rank(), cache.rank()).shape[axis];
  const Stage& update = requireShape(op, 1, replaced(cache.shape, axis, length));
  op.require(cache.shape[axis] - length, "the update must fit in the cache");
  const bool wraps = op.attributes().choice("mode", {"linear", "circular"}) == "circular";
  const auto offsetOf = [&](const Indices& at) {
    const Value room = indexValue(cache.shape[axis]);
    Value row = indexValue(at[axis]);
    if (op.hasInput(2)) row = row + requireShape(op, 2, {cache.shape[0]})({at[0]});
    if (wraps) row = apply(Remainder, apply(Remainder, row, room) + room, room);
    Offset offset;
    for (size_t i = 0; i < cache.rank(); ++i) {
      if (i == axis) {
        offset.addFromData(select(less(row, 0), room, row), cache.shape[i]);
      } else {
        offset.add(at[i], cache.shape[i]);
      }
    }
    return offset;
  };
  op.setOutput(0, placed(op, cache, {update.shape, {}, offsetOf}, std::cref(update), std::nullopt));
}

}  // namespace

void registerScatters() {
  registerOp("MaxUnpool", unpool);
  registerOp("ScatterElements", scatterElements);
  registerOp("ScatterND", scatterTuples);
  registerOp("TensorScatter", updateCache);
}

}  // namespace kiln::ops
