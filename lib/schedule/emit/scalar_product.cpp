#include "lib/schedule/emit/byte_product.h"
#include "lib/schedule/emit/workgroup.h"

namespace kiln::codegen {
namespace {

/// One slab of an operand in shared memory, which has a line for each step.
struct Slab {
  const TileSide& side;
  int64_t start;

  /// Lines are padded by 16 bytes, so that writing down a column spreads over the banks.
  int64_t pitch() const { return side.size() + quad; }
  Expr placeOf(const Expr& step, const Expr& offset) const { return start + step * pitch() + offset; }
};

/// Copies the slab in runs of four, along the axis that is contiguous in the operand.
void stage(Builder& b, Id array, const Slab& to, const Expr& slab, int64_t slabDepth) {
  const int64_t workers = b.shader().workgroupSize;
  Shape shape{slabDepth, to.side.size()};
  if (to.side.isContiguousInDepth) std::swap(shape[0], shape[1]);
  forEachShare(b, b.localIndex(workers), workers, product(shape).constant() / quad, [&](const Expr& run) {
    for (int64_t i = 0; i < quad; ++i) {
      Indices at = unflatten(run * quad + i, shape);
      if (to.side.isContiguousInDepth) std::swap(at[0], at[1]);
      b.storeShared(array, to.placeOf(at[0], at[1]), to.side.element(at[1], {slab, slabDepth, at[0]}));
    }
  });
}

class ScalarProduct {
 public:
  ScalarProduct(Emitter& emitter, const TileProduct& product)
      : emitter_(emitter),
        b_(emitter.builder()),
        product_(product),
        rows_(product.rows),
        columns_(product.columns),
        hasBytes_(!isReal(product.reduction.type())),
        partitions_(b_.shader().workgroupSize / (rows_.invocations * columns_.invocations)),
        owner_(unflatten(b_.localIndex(b_.shader().workgroupSize),
                         {partitions_, rows_.invocations, columns_.invocations})),
        sums_(declareSums(rows_.each * columns_.each)),
        rowSums_(declareSums(columns_.zeroPoint ? rows_.each : 0)),
        columnSums_(declareSums(rows_.zeroPoint ? columns_.each : 0)) {}

  void multiply() {
    const int64_t slabDepth = product_.slabDepth;
    const Slab left{rows_, 0};
    const Slab right{columns_, slabDepth * left.pitch()};
    const Id array = b_.scratchArray(product_.reduction.type(), right.start + slabDepth * right.pitch());
    emitLoop(b_, ceilDiv(product_.depth, slabDepth * (hasBytes_ ? quad : 1)), [&](const Expr& slab) {
      stage(b_, array, left, slab, slabDepth);
      stage(b_, array, right, slab, slabDepth);
      b_.barrier();
      emitLoops(b_, {slabDepth / partitions_}, quad, [&](const Indices& turn) {
        const Expr step = turn[0] * partitions_ + owner_[0];
        addStep([&](int64_t i) { return b_.loadShared(array, left.placeOf(step, rowOf(i))); },
                [&](int64_t j) { return b_.loadShared(array, right.placeOf(step, columnOf(j))); });
      });
      b_.barrier();
    });
  }

  void handOver(const std::function<void(const TileResults&)>& use) {
    const auto resultAt = [&](const Expr& element, Id sum) {
      return TileResult{rowOf(floorDiv(element, columns_.each)), columnOf(mod(element, columns_.each)), sum};
    };
    Ids totals;
    for (int64_t i = 0; i < std::ssize(sums_); ++i)
      totals.push_back(totalAt(i / columns_.each, i % columns_.each));
    if (partitions_ > 1) {
      sumAcrossPartitions(b_, totals, owner_[0], owner_[1] * columns_.invocations + owner_[2],
                          [&](const Expr& element, Id sum) { use({resultAt(element, sum)}); });
      return b_.barrier();
    }
    TileResults results;
    for (int64_t i = 0; i < std::ssize(totals); ++i) results.push_back(resultAt(i, totals[i]));
    use(results);
  }

 private:
  std::vector<Variable> declareSums(int64_t count) {
    std::vector<Variable> sums(count);
    for (Variable& sum : sums) sum = emitter_.declareSum(product_.reduction);
    return sums;
  }

  Expr rowOf(const Expr& i) const { return offsetAlong(rows_, owner_[1], i); }
  Expr columnOf(const Expr& j) const { return offsetAlong(columns_, owner_[2], j); }

  void addStep(const std::function<Id(int64_t)>& left, const std::function<Id(int64_t)>& right) {
    const auto add = [&](Variable sum, Id first, Id second) {
      hasBytes_ ? addDotProduct(b_, sum, first, second, product_.hasDotProducts)
                : emitter_.multiplyAdd(sum, first, second);
    };
    for (int64_t i = 0; i < std::ssize(sums_); ++i) {
      const Id factor = left(i / columns_.each);
      add(sums_[i], factor, right(i % columns_.each));
    }
    constexpr int64_t ones = 0x01010101;
    for (int64_t i = 0; i < std::ssize(rowSums_); ++i) add(rowSums_[i], left(i), b_.integer(ones));
    for (int64_t j = 0; j < std::ssize(columnSums_); ++j) add(columnSums_[j], right(j), b_.integer(ones));
  }

  /// With the zero points p and q, the sum of (a - p)(b - q) is that of ab - qa - pb + pq.
  Id totalAt(int64_t i, int64_t j) {
    using enum Opcode;
    Id total = emitter_.finishSum(sums_[i * columns_.each + j]);
    const Id p = rows_.zeroPoint ? rows_.zeroPoint(rowOf(i)) : Id();
    const Id q = columns_.zeroPoint ? columns_.zeroPoint(columnOf(j)) : Id();
    if (q) total = b_.apply(Sub, {total, b_.apply(Mul, {q, b_.read(rowSums_[i])})});
    if (p) total = b_.apply(Sub, {total, b_.apply(Mul, {p, b_.read(columnSums_[j])})});
    if (!p || !q) return total;
    const Id steps = b_.select(b_.condition({-owner_[0]}), b_.index(product_.depth), b_.integer(0));
    return b_.apply(Add, {total, b_.apply(Mul, {b_.apply(Mul, {p, steps}), q})});
  }

  Emitter& emitter_;
  Builder& b_;
  const TileProduct& product_;
  const TileSide& rows_;
  const TileSide& columns_;
  bool hasBytes_;
  int64_t partitions_;
  Indices owner_;
  std::vector<Variable> sums_;
  std::vector<Variable> rowSums_;
  std::vector<Variable> columnSums_;
};

}  // namespace

void multiplyByScalars(Emitter& emitter, const TileProduct& product,
                       const std::function<void(const TileResults&)>& use) {
  ScalarProduct scalars(emitter, product);
  scalars.multiply();
  scalars.handOver(use);
}

}  // namespace kiln::codegen
