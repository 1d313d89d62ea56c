// A convolution needs nothing of its own here: its left operand is a guarded load, and the rows and the depth
// are flattened from several axes, which is the implicit-GEMM formulation.
#include <algorithm>
#include <cmath>

#include "backends/vulkan/printer/cooperative_matrices.h"
#include "kiln/kernel/traversal.h"
#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/schedules.h"

namespace kiln::vulkan {
namespace {

/// The rows, or the columns, of the product.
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
              Multiplier multiplier)
      : emitter_(emitter),
        shader_(emitter.shader()),
        kernel_(kernel),
        schedule_(schedule),
        usesMatrices_(multiplier == Multiplier::CooperativeMatrices),
        reduction_(contraction.reduction),
        rows_{{kernel, contraction.rowAxes}, contraction.left, schedule.groupRows},
        columns_{{kernel, columnsWithLanesLast(contraction)}, contraction.right, schedule.groupColumns},
        depth_(reduction_->indices),
        local_(shader_.localIndex(schedule.workgroupSize())) {
    const AxisGroup batch(kernel, contraction.sharedAxes);
    rows_.shared = declareTile(schedule.rows * schedule.groupRows);
    columns_.shared = declareTile(schedule.vectors * schedule.groupColumns);
    const Indices tile =
        tileOfWorkgroup(shader_, {batch.extent(), ceilDiv(rows_.axes.extent(), rows_.shared.size),
                                  ceilDiv(columns_.axes.extent(), columns_.shared.size)});
    batch.bindTo(batchBindings_, tile[0]);
    rows_.tile = tile[1];
    columns_.tile = tile[2];
    rows_.owner = floorDiv(local_, schedule.groupColumns);
    columns_.owner = mod(local_, schedule.groupColumns);
  }

  void emit() {
    const Strings sums = usesMatrices_ ? sumByMatrices() : sumByScalars();
    std::vector<Point> points;
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      Point& point = points.emplace_back(batchBindings_);
      place(rows_, rowOf(i), point);
      place(columns_, columnOf(i), point);
      point.known[reduction_.get()] = {sums[i], true};
    }
    emitter_.emitResults(kernel_, points);
  }

 private:
  Expr rowOf(int64_t result) const { return rows_.offsetOf(result / schedule_.vectors); }
  Expr columnOf(int64_t result) const { return columns_.offsetOf(result % schedule_.vectors); }

  /// Rows are padded by 16 bytes, so that writing down a column spreads over the banks.
  SharedTile declareTile(int64_t size) {
    const int64_t pitch = size + (usesMatrices_ ? 8 : 4);
    return {shader_.sharedArray(usesMatrices_ ? "float16_t" : "float", schedule_.steps * pitch), size, pitch};
  }

  std::string sharedElement(const Direction& direction, const Expr& step, const Expr& offset) {
    return concat(direction.shared.name, '[', shader_.index(step * direction.shared.pitch + offset).text,
                  ']');
  }

  void place(const Direction& direction, const Expr& offset, Point& point) {
    bindTileElement(shader_, direction.axes, direction.tile, direction.shared.size, offset, point);
  }

  /// Copies one slab of an operand into shared memory, in runs of four along the axis that is contiguous.
  void stage(const Direction& direction, const Expr& slab) {
    const bool depthIsContiguous = std::ranges::any_of(
        nodesOf(direction.operand, Opcode::Load),
        [&](const Value& load) { return isContiguousAlong(load, depth_.variables.back()); });
    Shape shape{schedule_.steps, direction.shared.size};
    if (depthIsContiguous) std::swap(shape[0], shape[1]);
    forEachShare(shader_, local_, schedule_.workgroupSize(), product(shape).constant() / quad,
                 [&](const Expr& run) {
                   for (int64_t i = 0; i < quad; ++i) {
                     Indices at = unflatten(run * quad + i, shape);
                     if (depthIsContiguous) std::swap(at[0], at[1]);
                     Point point{batchBindings_};
                     place(direction, at[1], point);
                     point.activity = {};  // what is beyond the edge reaches no result that is stored
                     bindTileElement(shader_, depth_, slab, schedule_.steps, at[0], point);
                     const std::string value = emitter_.emitOrZero(direction.operand, point);
                     shader_.line(sharedElement(direction, at[0], at[1]), " = ",
                                  usesMatrices_ ? concat("float16_t(", value, ')') : value, ';');
                   }
                 });
  }

  void forEachSlab(const std::function<void()>& multiply) {
    emitLoop(shader_, ceilDiv(depth_.extent(), schedule_.steps), [&](const Expr& slab) {
      stage(rows_, slab);
      stage(columns_, slab);
      shader_.line("barrier();");
      multiply();
      shader_.line("barrier();");
    });
  }

  Strings sumByScalars() {
    Strings sums(schedule_.rows * schedule_.vectors);
    for (std::string& sum : sums) sum = emitter_.declareSum(reduction_);
    forEachSlab([&] {
      emitLoops(shader_, {schedule_.steps}, quad, [&](const Indices& step) {
        for (int64_t i = 0; i < std::ssize(sums); ++i) {
          const std::string left = shader_.bind("float", sharedElement(rows_, step[0], rowOf(i)));
          emitter_.multiplyAdd(sums[i], left,
                               shader_.bind("float", sharedElement(columns_, step[0], columnOf(i))));
        }
      });
    });
    for (std::string& sum : sums) sum = emitter_.finishSum(sum);
    return sums;
  }

  Strings sumByMatrices() {
    declareMatrixSums(shader_, rows_.shared, columns_.shared);
    forEachSlab([&] { multiplyMatrices(shader_, rows_.shared, columns_.shared, schedule_.steps); });
    const std::string results = storeMatrixSums(shader_, rows_.shared, columns_.shared);
    Strings sums;
    for (int64_t i = 0; i < schedule_.rows * schedule_.vectors; ++i) {
      const Code offset = shader_.index(rowOf(i) * columns_.shared.size + columnOf(i));
      sums.push_back(shader_.bind("float", concat(results, '[', offset.text, ']')));
    }
    return sums;
  }

  Emitter& emitter_;
  Shader& shader_;
  const Stage& kernel_;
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

bool suitsCooperativeMatrices(const Stage& kernel, const Target& target) {
  const auto isExactInHalf = [](const Stage* source) {
    return source->type == ElementType::Float16 ||
           (byteSize(source->type) == 1 && source->type != ElementType::Float8e8m0);
  };
  const auto contraction = findContraction(kernel);
  return contraction && kernel.isHalfProduct && target.allows("shaderFloat16") &&
         std::ranges::all_of(sourcesOf(contraction->reduction), isExactInHalf);
}

Schedules proposeSharedTiles(const Stage& kernel, const Target& target) {
  const auto contraction = findContraction(kernel);
  if (target.isSimd() || !contraction || contraction->reduction.type() != ElementType::Float32) return {};
  const Expr rows = AxisGroup(kernel, contraction->rowAxes).extent();
  const Expr columns = AxisGroup(kernel, contraction->columnAxes).extent();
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
  const double batch = estimate(AxisGroup(kernel, contraction->sharedAxes).extent());
  keepBest(tiles, 8, [&](const Schedule& tile) { return efficiency(tile, rows, columns, batch, target); });
  return tiles;
}

void emitSharedTiles(Emitter& emitter, const Stage& kernel, const Schedule& schedule, Multiplier multiplier) {
  const auto contraction = findContraction(kernel);
  if (!contraction) throw InternalError("shared tiles need a contraction");
  SharedTiles(emitter, kernel, *contraction, schedule, multiplier).emit();
}

}  // namespace kiln::vulkan
