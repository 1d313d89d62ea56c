// A convolution needs nothing of its own here: its left operand is a guarded load, and the rows and the depth
// are flattened from several axes, which is the implicit-GEMM formulation.
#include <algorithm>

#include "kiln/codegen/glsl.h"
#include "kiln/codegen/loops.h"
#include "kiln/codegen/packing.h"
#include "kiln/codegen/schedules.h"
#include "kiln/kernel/traversal.h"

namespace kiln::vulkan {
namespace {

/// Each invocation computes a square of this side.
constexpr int64_t side = 4;

/// The rows, or the columns, of the product.
struct Direction {
  std::string sharedName;
  AxisGroup axes;
  int64_t tileSize;
  Value operand{};
  Expr tile{};

  Direction(std::string name, AxisGroup group, const Target& target)
      : sharedName(std::move(name)), axes(std::move(group)), tileSize(target.sharedTileSide) {
    if (estimate(axes.extent()) <= static_cast<double>(tileSize) / 2) tileSize /= 2;
  }
};

class SharedTiles {
 public:
  SharedTiles(Emitter& emitter, const Stage& kernel, const Contraction& contraction, Direction rows,
              Direction columns)
      : emitter_(emitter),
        shader_(emitter.shader()),
        kernel_(kernel),
        reduction_(contraction.reduction),
        rows_(std::move(rows)),
        columns_(std::move(columns)),
        depth_(reduction_->indices),
        tileDepth_(shader_.target().sharedTileDepth),
        local_(shader_.localIndex(rows_.tileSize / side * columns_.tileSize / side)) {
    rows_.operand = contraction.left;
    columns_.operand = contraction.right;
    const AxisGroup batch(kernel, contraction.sharedAxes);
    const Shape tiles{batch.extent(), ceilDiv(rows_.axes.extent(), rows_.tileSize),
                      ceilDiv(columns_.axes.extent(), columns_.tileSize)};
    Indices tile = unflatten(shader_.groupIndex(product(tiles)), tiles);
    for (size_t i = 0; i < tile.size(); ++i) tile[i] = shader_.variable(shader_.index(tile[i]), tiles[i]);
    batch.bindTo(batchBindings_, tile[0]);
    rows_.tile = tile[1];
    columns_.tile = tile[2];
  }

  void emit() {
    const Indices owner = unflatten(local_, {rows_.tileSize / side, columns_.tileSize / side});
    const Expr firstRow = owner[0] * side;
    const Expr firstColumn = owner[1] * side;
    Strings sums;
    for (int64_t i = 0; i < side * side; ++i) sums.push_back(emitter_.declareSum(reduction_));

    emitLoop(shader_, ceilDiv(depth_.extent(), tileDepth_), [&](const Expr& slab) {
      stage(rows_, slab);
      stage(columns_, slab);
      shader_.line("barrier();");
      emitLoops(shader_, {tileDepth_}, side, [&](const Indices& step) {
        for (int64_t i = 0; i < side * side; ++i) {
          const std::string left = shader_.bind("float", sharedElement(rows_, step[0], firstRow + i / side));
          const std::string right =
              shader_.bind("float", sharedElement(columns_, step[0], firstColumn + i % side));
          emitter_.multiplyAdd(sums[i], left, right);
        }
      });
      shader_.line("barrier();");
    });

    for (int64_t i = 0; i < side * side; ++i) {
      Point point{batchBindings_};
      const Code rowIsInside = place(rows_, firstRow + i / side, point);
      const Code columnIsInside = place(columns_, firstColumn + i % side, point);
      point.known[reduction_.get()] = {emitter_.finishSum(sums[i]), true};
      emitter_.emitResult(kernel_, point, both(rowIsInside, columnIsInside));
    }
  }

 private:
  /// Rows of a shared tile are padded, so that writing down a column spreads over the banks.
  static int64_t pitchOf(const Direction& direction) { return direction.tileSize + side; }

  std::string sharedElement(const Direction& direction, const Expr& step, const Expr& offset) {
    return concat(direction.sharedName, '[', shader_.index(step * pitchOf(direction) + offset).text, ']');
  }

  /// Sets the direction's axes to an element of its tile, and returns whether that is inside the result.
  Code place(const Direction& direction, const Expr& offset, Point& point) {
    const Expr extent = direction.axes.extent();
    direction.axes.bindTo(point.bindings,
                          tileElement(shader_, direction.tile, direction.tileSize, offset, extent));
    if (mod(extent, direction.tileSize) == 0) return {};
    return shader_.condition({extent - 1 - direction.tile * direction.tileSize - offset});
  }

  /// Copies one slab of an operand into shared memory. Neighbouring invocations read neighbouring elements.
  void stage(const Direction& direction, const Expr& slab) {
    shader_.global(concat("shared float ", direction.sharedName, '[', tileDepth_ * pitchOf(direction), "];"));
    const bool depthIsContiguous = std::ranges::any_of(
        nodesOf(direction.operand, Opcode::Load),
        [&](const Value& load) { return isContiguousAlong(load, depth_.variables.back()); });
    const int64_t threads = shader_.workgroupSize();
    for (int64_t first = 0; first < tileDepth_ * direction.tileSize; first += threads) {
      Indices at = unflatten(local_ + first, depthIsContiguous ? Shape{direction.tileSize, tileDepth_}
                                                               : Shape{tileDepth_, direction.tileSize});
      if (depthIsContiguous) std::swap(at[0], at[1]);
      Point point{batchBindings_};
      place(direction, at[1], point);
      depth_.bindTo(point.bindings, tileElement(shader_, slab, tileDepth_, at[0], depth_.extent()));
      std::string value = emitter_.emit(direction.operand, point).text;
      if (mod(depth_.extent(), tileDepth_) != 0) {
        const Code isInside = shader_.condition({depth_.extent() - 1 - slab * tileDepth_ - at[0]});
        if (!isInside.text.empty()) value = selectText(isInside.text, value, "0.0");
      }
      shader_.line(sharedElement(direction, at[0], at[1]), " = ", value, ';');
    }
  }

  Emitter& emitter_;
  Shader& shader_;
  const Stage& kernel_;
  Value reduction_;
  Direction rows_;
  Direction columns_;
  AxisGroup depth_;
  int64_t tileDepth_;
  Expr local_;
  Bindings batchBindings_;
};

}  // namespace

bool suitsSharedTiles(const Stage& kernel, const Target& target) {
  const auto contraction = findContraction(kernel);
  if (target.sharedTileSide == 0 || !contraction || contraction->reduction.type() != ElementType::Float32)
    return false;
  constexpr double fewest = 12;
  return estimate(AxisGroup(kernel, contraction->rowAxes).extent()) >= fewest &&
         estimate(AxisGroup(kernel, contraction->columnAxes).extent()) >= fewest;
}

void emitSharedTiles(Emitter& emitter, Stage& kernel, Program& program) {
  const Target& target = emitter.shader().target();
  auto contraction = findContraction(kernel);
  if (!contraction) throw InternalError("shared tiles need a contraction");
  std::vector<size_t> columnAxes = contraction->columnAxes;
  std::ranges::stable_partition(columnAxes, [&](size_t axis) { return axis != contraction->laneAxis; });
  Direction rows("leftTile", {kernel, contraction->rowAxes}, target);
  Direction columns("rightTile", {kernel, columnAxes}, target);
  // Panels of one 128-byte line pad little, and a row of invocations still reads whole lines.
  constexpr int64_t panelWidth = 32;
  packWeights(kernel, program, panelWidth);
  contraction->reduction = findReduction(kernel.body);
  contraction->left = contraction->reduction->operands[0]->operands[0];
  contraction->right = contraction->reduction->operands[0]->operands[1];
  SharedTiles(emitter, kernel, *contraction, std::move(rows), std::move(columns)).emit();
}

}  // namespace kiln::vulkan
