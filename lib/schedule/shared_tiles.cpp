// A convolution needs nothing of its own here: its left operand is a guarded load, and the rows and the depth
// are flattened from several axes, which is the implicit-GEMM formulation.
#include <algorithm>
#include <cmath>

#include "kiln/kernel/traversal.h"
#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/schedules.h"

namespace kiln::codegen {
namespace {

/// `size` rows or columns for each step of the reduction, with the steps `pitch` elements apart.
struct SharedTile {
  Id array;
  int64_t size = 0;
  int64_t pitch = 0;
};

/// The rows, or the columns, of the matmul.
struct Direction {
  AxisGroup axes;
  Value operand;
  int64_t invocations;
  SharedTile shared{};
  Expr tile{};
  Expr owner{};

  /// An invocation has runs of four, spread out so that its neighbours read the runs beside them.
  Expr offsetOf(int64_t element) const {
    return (element / quad * invocations + owner) * quad + element % quad;
  }
};

class SharedTiles {
 public:
  SharedTiles(Emitter& emitter, const Stage& kernel, const Contraction& contraction, const Schedule& schedule,
              bool usesMatrices)
      : emitter_(emitter),
        b_(emitter.builder()),
        schedule_(schedule),
        usesMatrices_(usesMatrices),
        reduction_(contraction.reduction),
        rows_{{kernel, contraction.rowAxes}, contraction.left, schedule.groupRows},
        columns_{{kernel, columnsWithLanesLast(contraction)}, contraction.right, schedule.groupColumns},
        depth_(reduction_->indices),
        local_(b_.localIndex(schedule.workgroupSize())) {
    const AxisGroup batch(kernel, contraction.sharedAxes);
    rows_.shared = declareTile(schedule.rows * schedule.groupRows);
    columns_.shared = declareTile(schedule.vectors * schedule.groupColumns);
    const Indices tile = tileOfWorkgroup(b_, {batch.size(), ceilDiv(rows_.axes.size(), rows_.shared.size),
                                              ceilDiv(columns_.axes.size(), columns_.shared.size)});
    batch.bindTo(batchBindings_, tile[0]);
    rows_.tile = tile[1];
    columns_.tile = tile[2];
    rows_.owner = floorDiv(local_, schedule.groupColumns);
    columns_.owner = mod(local_, schedule.groupColumns);
  }

  void emit() {
    const Ids sums = usesMatrices_ ? sumByMatrices() : sumByScalars();
    std::vector<Point> points;
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      Point& point = points.emplace_back(batchBindings_);
      place(rows_, rowOf(i), point);
      place(columns_, columnOf(i), point);
      point.known[reduction_.get()] = sums[i];
    }
    emitter_.emitResults(points);
  }

 private:
  Expr rowOf(int64_t result) const { return rows_.offsetOf(result / schedule_.vectors); }
  Expr columnOf(int64_t result) const { return columns_.offsetOf(result % schedule_.vectors); }

  /// Rows are padded by 16 bytes, so that writing down a column spreads over the banks.
  SharedTile declareTile(int64_t size) {
    const int64_t pitch = size + (usesMatrices_ ? 8 : 4);
    return {
        b_.sharedArray(usesMatrices_ ? ElementType::Float16 : ElementType::Float32, schedule_.steps * pitch),
        size, pitch};
  }

  Id loadShared(const Direction& direction, const Expr& step, const Expr& offset) {
    return b_.loadShared(direction.shared.array, step * direction.shared.pitch + offset);
  }

  void place(const Direction& direction, const Expr& offset, Point& point) {
    bindTileElement(b_, direction.axes, direction.tile, direction.shared.size, offset, point);
  }

  /// Copies one slab of an operand into shared memory, in runs of four along the axis that is contiguous.
  void stage(const Direction& direction, const Expr& slab) {
    const bool depthIsContiguous = std::ranges::any_of(
        nodesOf(direction.operand, Opcode::Load),
        [&](const Value& load) { return isContiguousAlong(load, depth_.variables.back()); });
    Shape shape{schedule_.steps, direction.shared.size};
    if (depthIsContiguous) std::swap(shape[0], shape[1]);
    forEachShare(b_, local_, schedule_.workgroupSize(), product(shape).constant() / quad,
                 [&](const Expr& run) {
                   for (int64_t i = 0; i < quad; ++i) {
                     Indices at = unflatten(run * quad + i, shape);
                     if (depthIsContiguous) std::swap(at[0], at[1]);
                     Point point{batchBindings_};
                     place(direction, at[1], point);
                     point.activity = {};  // what is beyond the edge reaches no result that is stored
                     bindTileElement(b_, depth_, slab, schedule_.steps, at[0], point);
                     b_.storeShared(direction.shared.array, at[0] * direction.shared.pitch + at[1],
                                    emitter_.emitOrZero(direction.operand, point));
                   }
                 });
  }

  void forEachSlab(const std::function<void()>& multiply) {
    emitLoop(b_, ceilDiv(depth_.size(), schedule_.steps), [&](const Expr& slab) {
      stage(rows_, slab);
      stage(columns_, slab);
      b_.barrier();
      multiply();
      b_.barrier();
    });
  }

  Ids sumByScalars() {
    std::vector<Variable> sums(schedule_.rows * schedule_.vectors);
    for (Variable& sum : sums) sum = emitter_.declareSum(reduction_);
    forEachSlab([&] {
      emitLoops(b_, {schedule_.steps}, quad, [&](const Indices& step) {
        for (int64_t i = 0; i < std::ssize(sums); ++i) {
          const Id left = loadShared(rows_, step[0], rowOf(i));
          emitter_.multiplyAdd(sums[i], left, loadShared(columns_, step[0], columnOf(i)));
        }
      });
    });
    Ids results;
    for (const Variable sum : sums) results.push_back(emitter_.finishSum(sum));
    return results;
  }

  Ids sumByMatrices() {
    const SharedTile& left = rows_.shared;
    const SharedTile& right = columns_.shared;
    b_.add({.op = shader::Op::MatrixClear, .operands = {b_.integer(left.size), b_.integer(right.size)}});
    forEachSlab([&] {
      b_.add({.op = shader::Op::MatrixMultiply,
              .operands = {left.array, b_.integer(left.pitch), right.array, b_.integer(right.pitch),
                           b_.integer(schedule_.steps)}});
    });
    // Only the driver knows which invocation holds which element of a matrix, and the epilogue needs to know.
    const Id results = b_.sharedArray(ElementType::Float32, left.size * right.size);
    b_.add({.op = shader::Op::MatrixStore, .operands = {results, b_.integer(right.size)}});
    b_.barrier();
    Ids sums;
    for (int64_t i = 0; i < schedule_.rows * schedule_.vectors; ++i)
      sums.push_back(b_.loadShared(results, rowOf(i) * right.size + columnOf(i)));
    return sums;
  }

  Emitter& emitter_;
  Builder& b_;
  const Schedule& schedule_;
  bool usesMatrices_;
  Value reduction_;
  Direction rows_;
  Direction columns_;
  AxisGroup depth_;
  Expr local_;
  Bindings batchBindings_;
};

/// In multiply-adds for each instruction that the whole device could issue.
double efficiency(const Schedule& tile, const Expr& rows, const Expr& columns, double batch,
                  const Target& target) {
  constexpr double stagingCost = 16;  // instructions, to bring one element into shared memory
  constexpr double invocationsPerCore = 256;
  const auto perProduct = [](int64_t height, int64_t width) {
    return 1.0 / static_cast<double>(height) + 1.0 / static_cast<double>(width);
  };
  const int64_t height = tile.rows * tile.groupRows;
  const int64_t width = tile.vectors * tile.groupColumns;
  const double groups = batch * estimate(ceilDiv(rows, height)) * estimate(ceilDiv(columns, width));
  const double wanted = static_cast<double>(target.invocationsToFill());
  const double occupancy = std::min(groups * static_cast<double>(tile.workgroupSize()) / wanted, 1.0) *
                           std::sqrt(std::min(groups * invocationsPerCore / wanted, 1.0));
  // Overhang adds invocations but no speed.
  const double useful = coverage(rows, height) * coverage(columns, width);
  return useful * occupancy /
         (1 + perProduct(tile.rows, tile.vectors) + stagingCost * perProduct(height, width));
}

}  // namespace

bool suitsCooperativeMatrices(const LoweredKernel& kernel, const Target& target) {
  const auto isExactInHalf = [](const Stage* source) {
    return source->type == ElementType::Float16 ||
           (byteSize(source->type) == 1 && source->type != ElementType::Float8e8m0);
  };
  const auto* contraction = kernel.as<Contraction>();
  return contraction && kernel.stage->isHalfProduct && target.allows("shaderFloat16") &&
         std::ranges::all_of(sourcesOf(contraction->reduction), isExactInHalf);
}

Schedules proposeSharedTiles(const LoweredKernel& kernel, const Target& target) {
  const auto* contraction = kernel.as<Contraction>();
  if (target.isSimd() || !contraction || contraction->reduction.type() != ElementType::Float32) return {};
  const Expr rows = AxisGroup(*kernel.stage, contraction->rowAxes).size();
  const Expr columns = AxisGroup(*kernel.stage, contraction->columnAxes).size();
  constexpr double fewest = 12;
  if (estimate(rows) < fewest || estimate(columns) < fewest) return {};

  // Larger tiles have shallower slabs, to stay within 16 KiB. The sums of matrices need room there too.
  constexpr int64_t largestDeepTile = 64;
  constexpr int64_t widestSubgroup = 64;
  const bool usesMatrices = suitsCooperativeMatrices(kernel, target);
  Schedules tiles;
  for (const auto& [height, width] : {std::pair{4, 4}, {8, 4}, {8, 8}}) {
    for (const int64_t groupRows : {4, 8, 16}) {
      for (const int64_t groupColumns : {4, 8, 16}) {
        const bool isLarge = std::max(height * groupRows, width * groupColumns) > largestDeepTile;
        const Schedule tile{
            Schedule::Kind::SharedTiles, height, width, groupRows, groupColumns, 1, isLarge ? 8 : 16};
        if (tile.workgroupSize() >= widestSubgroup && tile.workgroupSize() <= target.mostInvocations() &&
            tile.rows * tile.vectors <= target.mostSharedAccumulators && !(isLarge && usesMatrices)) {
          tiles.push_back(tile);
        }
      }
    }
  }
  const double batch = estimate(AxisGroup(*kernel.stage, contraction->sharedAxes).size());
  keepBest(tiles, 8, [&](const Schedule& tile) { return efficiency(tile, rows, columns, batch, target); });
  return tiles;
}

void emitSharedTiles(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule,
                     bool usesMatrices) {
  SharedTiles(emitter, *kernel.stage, std::get<Contraction>(kernel.kind), schedule, usesMatrices).emit();
}

}  // namespace kiln::codegen
