// Flash attention, after Dao and others. The keys and values of a block pass through shared memory once for
// all the queries of a tile, and the softmax is the running one, so no score is ever stored in a buffer.
#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "kiln/kernel/traversal.h"
#include "lib/schedule/emit/tile_product.h"
#include "lib/schedule/emit/workgroup.h"
#include "lib/schedule/schedules.h"

namespace kiln::codegen {
namespace {

using enum Opcode;

/// How many invocations share one query.
constexpr int64_t invocationsPerQuery = 8;

/// The conditions under which a key is visible, if they do not depend on its score. A causal mask is one.
std::vector<Value> visibilityTests(Value score) {
  std::vector<Value> tests;
  for (; score->opcode == Select && !findReduction(score->operands[0]); score = score->operands[1]) {
    const Value& hidden = score->operands[2];
    if (hidden->opcode != Constant || hidden->literal.real() != -HUGE_VAL) break;
    tests.push_back(score->operands[0]);
  }
  return tests;
}

bool isScaling(const Value& value) {
  return (value->opcode == Mul || value->opcode == Div) && value->operands[1]->opcode == Constant;
}

/// Whether the operand is float16, perhaps scaled down, so that a matrix can hold it.
bool fitsHalf(const Value& operand) {
  if (operand->roundedTo == ElementType::Float16 || operand->opcode == Constant) return true;
  if (operand->opcode == Load) return operand->stage->type == ElementType::Float16;
  if (isScaling(operand)) {
    const double factor = std::abs(operand->operands[1]->literal.real());
    return (operand->opcode == Mul ? factor <= 1 : factor >= 1) && fitsHalf(operand->operands[0]);
  }
  return operand->opcode == Guard && std::ranges::all_of(operand->operands, fitsHalf);
}

class AttentionTiles {
 public:
  AttentionTiles(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule, bool usesMatrices)
      : emitter_(emitter),
        b_(emitter.builder()),
        schedule_(schedule),
        usesMatrices_(usesMatrices),
        attention_(std::get<Attention>(kernel.kind)),
        queries_{{*kernel.stage, attention_.mixing.rowAxes}, 0, schedule.rows * schedule.groupRows},
        features_{{*kernel.stage, attention_.mixing.columnAxes}, 0, schedule.vectors * invocationsPerQuery},
        keys_(attention_.mixing.reduction->indices),
        keysEach_(usesMatrices ? 2 * quad : quad),
        blockSize_(keysEach_ * invocationsPerQuery),
        owner_(unflatten(b_.localIndex(schedule.workgroupSize()), {schedule.groupRows, invocationsPerQuery})),
        weights_(b_.sharedArray(ElementType::Float32, queries_.size * (blockSize_ + quad))),
        partials_(b_.sharedArray(ElementType::Float32, queries_.size * invocationsPerQuery)) {
    const AxisGroup batch(*kernel.stage, attention_.mixing.sharedAxes);
    const Indices tile = tileOfWorkgroup(b_, {batch.size(), ceilDiv(queries_.axes.size(), queries_.size)});
    batch.bindTo(corner_.bindings, tile[0]);
    queries_.tile = tile[1];
  }

  void emit() {
    for (int64_t row = 0; row < schedule_.rows; ++row) {
      // It starts finite, so that a first block of masked keys has weights of 0 and not NaN.
      mosts_.push_back(b_.declare(b_.floating(std::numeric_limits<float>::lowest())));
      totals_.push_back(b_.declare(b_.floating(0)));
      for (int64_t i = 0; i < schedule_.vectors; ++i) sums_.push_back(b_.declare(b_.floating(0)));
    }
    emitLoop(b_, ceilDiv(keys_.size(), blockSize_), [&](const Expr& block) {
      b_.when(hasVisibleKey(block), [&] { mix(block, weigh(score(block))); });
    });
    finish();
  }

 private:
  TileSide querySide(bool isContiguousInDepth, TileOperand operand) const {
    return {schedule_.rows, schedule_.groupRows, isContiguousInDepth, std::move(operand)};
  }

  TileResults multiply(const TileProduct& product) {
    TileResults all;
    (usesMatrices_ ? multiplyByMatrices : multiplyByScalars)(
        emitter_, product, [&](const TileResults& some) { all.insert(all.end(), some.begin(), some.end()); });
    return all;
  }

  /// Where one of this invocation's queries is in the tile.
  Expr queryOf(int64_t row) const { return rowOffset(querySide(false, {}), owner_[0], row, usesMatrices_); }

  /// The point exists if the key does.
  Point pointAt(const Expr& query, const Expr& block, const Expr& key) {
    Point point = corner_;
    bindTileElement(b_, queries_.axes, queries_.tile, queries_.size, query, point);
    point.activity = {};
    bindTileElement(b_, keys_, block, blockSize_, key, point);
    return point;
  }

  /// It is the same in the whole workgroup, and absent if no key is ever known to be hidden.
  Id hasVisibleKey(const Expr& block) {
    const std::vector<Value> tests = visibilityTests(attention_.score);
    if (tests.empty()) return {};
    Id any;
    for (int64_t i = 0; i < schedule_.rows * keysEach_; ++i) {
      Point point = pointAt(queryOf(i / keysEach_), block, owner_[1] * keysEach_ + i % keysEach_);
      Id isVisible;
      for (const Value& test : tests) isVisible = b_.both(isVisible, emitter_.emit(test, point));
      any = any ? b_.apply(Or, {any, isVisible}) : isVisible;
    }
    const Id most = combineAcrossWorkgroup(b_, Max, ElementType::Int32, b_.convert(any, ElementType::Int32));
    b_.barrier();
    return b_.apply(Less, {b_.integer(0), most});
  }

  TileResults score(const Expr& block) {
    // Matrices would round a scaled query to float16, so they scale the sum instead.
    Value query = attention_.query;
    std::vector<Value> scalings;
    for (; usesMatrices_ && isScaling(query); query = query->operands[0]) scalings.push_back(query);
    const AxisGroup depth(attention_.product->indices);
    const int64_t slabDepth = !usesMatrices_ ? 16 : mod(depth.size(), 64) == 0 ? 64 : 32;
    TileResults scores =
        multiply({querySide(runsAlong(query, depth), tileOperand(emitter_, query, corner_, queries_, depth)),
                  {keysEach_, invocationsPerQuery, runsAlong(attention_.key, depth),
                   tileOperand(emitter_, attention_.key, corner_, {keys_, block, blockSize_}, depth)},
                  attention_.product,
                  depth.size(),
                  slabDepth});
    for (auto& [row, key, sum] : scores) {
      for (const Value& scaling : scalings) {
        const double factor = scaling->operands[1]->literal.real();
        sum = b_.apply(Mul, {sum, b_.floating(scaling->opcode == Mul ? factor : 1 / factor)});
      }
      emitter_.define(attention_.product, sum);
      Point point = pointAt(row, block, key);
      const Id value = emitter_.emit(attention_.score, point);
      sum = b_.select(point.activity.exists, value, b_.floating(-HUGE_VAL));
    }
    return scores;
  }

  /// Gives each invocation of a query the combination of all their values. `own` has one for each query.
  Ids acrossQuery(const Ids& own, const std::function<Id(Id, Id)>& combine) {
    for (int64_t row = 0; row < schedule_.rows; ++row)
      b_.storeShared(partials_, queryOf(row) * invocationsPerQuery + owner_[1], own[row]);
    b_.barrier();
    Ids all(own.size());
    for (int64_t row = 0; row < schedule_.rows; ++row) {
      for (int64_t other = 0; other < invocationsPerQuery; ++other) {
        const Id value = b_.loadShared(partials_, queryOf(row) * invocationsPerQuery + other);
        all[row] = all[row] ? combine(all[row], value) : value;
      }
    }
    return all;
  }

  Expr placeOfWeight(const Expr& query, const Expr& key) const { return query * (blockSize_ + quad) + key; }

  /// Puts the block's weights in shared memory, and returns how much each query's earlier weights shrink.
  Ids weigh(const TileResults& scores) {
    // Whether this keeps a NaN does not matter: that score's weight is NaN either way.
    const auto larger = [&](Id first, Id second) {
      return b_.add({shader::Op::FastMax, ElementType::Float32, {first, second}});
    };
    Ids mosts;
    for (const Variable most : mosts_) mosts.push_back(b_.read(most));
    const Ids before = mosts;
    for (size_t i = 0; i < scores.size(); ++i)
      mosts[i / keysEach_] = larger(mosts[i / keysEach_], scores[i].sum);
    mosts = acrossQuery(mosts, larger);

    Ids decays;
    for (int64_t row = 0; row < schedule_.rows; ++row) {
      const auto weightOf = [&](Id score) { return b_.apply(Exp, {b_.apply(Sub, {score, mosts[row]})}); };
      decays.push_back(weightOf(before[row]));
      Id total = b_.apply(Mul, {b_.read(totals_[row]), decays.back()});
      for (const auto& [query, key, score] : std::span(scores).subspan(row * keysEach_, keysEach_)) {
        b_.storeShared(weights_, placeOfWeight(query, key), weightOf(score));
        total = b_.apply(Add, {total, weightOf(score)});
      }
      b_.assign(totals_[row], total);
      b_.assign(mosts_[row], mosts[row]);
    }
    b_.barrier();
    return decays;
  }

  void mix(const Expr& block, const Ids& decays) {
    const Value& values = attention_.mixing.right;
    const TileOperand weight = [&](const Expr& query, const SlabStep& at) {
      return b_.loadShared(weights_, placeOfWeight(query, at.slab * at.slabDepth + at.step));
    };
    const TileOperand value = [&](const Expr& feature, const SlabStep& at) {
      return tileOperand(emitter_, values, corner_, features_, keys_)(
          feature, {block, blockSize_, at.slab * at.slabDepth + at.step});
    };
    // Wide heads have shallower slabs, to stay within the shared memory.
    const int64_t room = usesMatrices_ ? 8192 : 1024;
    const int64_t slabDepth = std::min<int64_t>(std::bit_floor<uint64_t>(room / features_.size), blockSize_);
    const TileResults mixed =
        multiply({querySide(true, weight),
                  {schedule_.vectors, invocationsPerQuery, runsAlong(values, keys_), value},
                  attention_.mixing.reduction,
                  blockSize_,
                  slabDepth});
    for (size_t i = 0; i < sums_.size(); ++i) {
      const Id decay = decays[i / schedule_.vectors];
      b_.assign(sums_[i],
                b_.add({shader::Op::Fma, ElementType::Float32, {b_.read(sums_[i]), decay, mixed[i].sum}}));
    }
  }

  void finish() {
    Ids totals;
    for (const Variable total : totals_) totals.push_back(b_.read(total));
    totals = acrossQuery(totals, [&](Id first, Id second) { return b_.apply(Add, {first, second}); });
    const TileSide features{schedule_.vectors, invocationsPerQuery, false, {}};
    std::vector<Point> points;
    for (int64_t row = 0; row < schedule_.rows; ++row) {
      // The softmax of a row that is all minus infinity is NaN.
      const Id hasKeys = b_.condition({keys_.size() - 1});
      const Id isAllMasked = b_.both(b_.apply(Equal, {totals[row], b_.floating(0)}), hasKeys);
      const Id total = b_.select(isAllMasked, b_.floating(NAN), totals[row]);
      for (int64_t i = 0; i < schedule_.vectors; ++i) {
        Point& point = points.emplace_back(corner_);
        bindTileElement(b_, queries_.axes, queries_.tile, queries_.size, queryOf(row), point);
        bindTileElement(b_, features_.axes, 0, features_.size, offsetAlong(features, owner_[1], i), point);
        point.known = {{attention_.mixing.reduction.get(), b_.read(sums_[row * schedule_.vectors + i])},
                       {attention_.total.get(), total}};
      }
    }
    emitter_.emitResults(points);
  }

  Emitter& emitter_;
  Builder& b_;
  const Schedule& schedule_;
  bool usesMatrices_;
  Attention attention_;
  TileOf queries_;
  TileOf features_;
  AxisGroup keys_;
  int64_t keysEach_;
  int64_t blockSize_;
  Indices owner_;
  Id weights_;
  Id partials_;
  Point corner_;
  std::vector<Variable> mosts_;   ///< the largest score so far, for each of this invocation's queries
  std::vector<Variable> totals_;  ///< of this invocation's own weights
  std::vector<Variable> sums_;
};

}  // namespace

bool attentionSuitsMatrices(const LoweredKernel& kernel, const Target& target) {
  const auto& attention = std::get<Attention>(kernel.kind);
  return target.allows("shaderFloat16") && kernel.stage->type == ElementType::Float16 &&
         fitsHalf(attention.key) && fitsHalf(attention.mixing.right);
}

Schedules proposeAttentionTiles(const LoweredKernel& kernel, const Target& target) {
  const Stage& stage = *kernel.stage;
  const auto& attention = std::get<Attention>(kernel.kind);
  const AxisGroup queries(stage, attention.mixing.rowAxes);
  const auto changesKey = [&](const Expr& axis) { return mentions(attention.key, axis); };
  if (target.isSimd() || attention.isPiece ||
      estimate(queries.size()) <= static_cast<double>(target.fewRows) ||
      std::ranges::any_of(queries.variables, changesKey))
    return {};

  constexpr int64_t mostSums = 32;
  const Expr width = AxisGroup(stage, attention.mixing.columnAxes).size();
  const int64_t vectors = ceilDiv(width, quad * invocationsPerQuery).constant() * quad;
  Schedules tiles;
  // Matrices take more shared memory, so it takes larger workgroups to keep a core busy.
  using Sizes = std::vector<std::pair<int64_t, int64_t>>;
  for (const auto& [rows, groupRows] : attentionSuitsMatrices(kernel, target)
                                           ? Sizes{{1, 32}, {1, 16}}
                                           : Sizes{{4, 8}, {2, 16}, {2, 8}, {1, 16}}) {
    if (rows * vectors <= mostSums && groupRows * invocationsPerQuery <= target.mostInvocations())
      tiles.push_back({Schedule::Kind::AttentionTiles, rows, vectors, groupRows, invocationsPerQuery});
  }
  const double batch = estimate(AxisGroup(stage, attention.mixing.sharedAxes).size());
  keepBest(tiles, tiles.size(), [&](const Schedule& tile) {
    // Each workgroup loads every key and value, which costs about as much as 16 more queries.
    const int64_t height = tile.rows * tile.groupRows;
    const double cost = 1 + 1 / static_cast<double>(tile.rows) + 16 / static_cast<double>(height);
    const double groups = batch * estimate(ceilDiv(queries.size(), height));
    return coverage(queries.size(), height) * occupancy(groups, tile.workgroupSize(), target) / cost;
  });
  return tiles;
}

void emitAttentionTiles(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule,
                        bool usesMatrices) {
  AttentionTiles(emitter, kernel, schedule, usesMatrices).emit();
}

}  // namespace kiln::codegen
