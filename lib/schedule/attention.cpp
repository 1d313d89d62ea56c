// The softmax is the running one of Milakov and Gimelshein, so a score lives only in a register. A workgroup
// has `groupRows` queries. Where those are too few to fill it, a GPU gives each query `partitions` of the
// keys, and a SIMD target lays its lanes along the features (`groupColumns`).
#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/emit/workgroup.h"
#include "lib/schedule/schedules.h"

namespace kiln::codegen {
namespace {

using enum Opcode;

const Attention& attentionOf(const LoweredKernel& kernel) { return std::get<Attention>(kernel.kind); }

/// The head sizes of the keys and of the values.
std::array<int64_t, 2> widthsOf(const LoweredKernel& kernel) {
  const Attention& attention = attentionOf(kernel);
  return {extentsOf(attention.product->indices)[0].constant(),
          AxisGroup(*kernel.stage, attention.mixing.columnAxes).size().constant()};
}

Schedule withSize(const LoweredKernel& kernel, const Target& target, int64_t queries, int64_t slices,
                  int64_t partitions) {
  // Each block of keys rescales every sum, so blocks are as long as the size of the code allows.
  const auto [depth, width] = widthsOf(kernel);
  const int64_t keys =
      std::clamp<int64_t>(target.attentionUnrollBudget * slices / std::max<int64_t>(depth + width, 1), 1, 8);
  return {.kind = Schedule::Kind::Attention,
          .groupRows = queries,
          .groupColumns = slices,
          .partitions = partitions,
          .steps = static_cast<int64_t>(std::bit_floor<uint64_t>(keys))};
}

class RunningAttention {
 public:
  RunningAttention(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule)
      : emitter_(emitter),
        b_(emitter.builder()),
        schedule_(schedule),
        attention_(attentionOf(kernel)),
        keys_(attention_.mixing.reduction->indices),
        depth_(attention_.product->indices),
        features_(*kernel.stage, attention_.mixing.columnAxes) {
    const Indices owner = unflatten(b_.localIndex(schedule.workgroupSize()),
                                    {schedule.partitions, schedule.groupRows, schedule.groupColumns});
    partition_ = owner[0];
    query_ = owner[1];
    slice_ = owner[2];
    const AxisGroup batch(*kernel.stage, attention_.mixing.sharedAxes);
    const AxisGroup queries(*kernel.stage, attention_.mixing.rowAxes);
    const Indices tile = tileOfWorkgroup(b_, {batch.size(), ceilDiv(queries.size(), schedule.groupRows)});
    batch.bindTo(point_.bindings, tile[0]);
    bindTileElement(b_, queries, tile[1], schedule.groupRows, query_, point_);
  }

  void emit() {
    Ids query;
    for (int64_t i = 0; i < shareOf(depth_); ++i)
      query.push_back(emitter_.emitAt(attention_.query, at(point_, depth_, i)));
    // It starts finite, so that a first block of masked keys has weights of 0 and not NaN.
    most_ = b_.declare(b_.floating(std::numeric_limits<float>::lowest()));
    total_ = b_.declare(b_.floating(0));
    for (int64_t i = 0; i < shareOf(features_); ++i) sums_.push_back(b_.declare(b_.floating(0)));

    const int64_t blockSize = schedule_.steps * schedule_.partitions;
    emitLoop(b_, ceilDiv(keys_.size(), blockSize), [&](const Expr& block) {
      std::vector<Point> keys(schedule_.steps, {point_.bindings});
      for (int64_t i = 0; i < schedule_.steps; ++i)
        bindTileElement(b_, keys_, block, blockSize, partition_ * schedule_.steps + i, keys[i]);
      mix(keys, score(query, keys));
    });
    finish();
  }

 private:
  int64_t shareOf(const AxisGroup& axes) const { return axes.size().constant() / schedule_.groupColumns; }

  /// With `axes` at this invocation's `offset`-th position.
  Point at(const Point& outer, const AxisGroup& axes, const Expr& offset) const {
    Point point{outer.bindings};
    axes.bindTo(point.bindings, offset * schedule_.groupColumns + slice_);
    return point;
  }

  Ids score(const Ids& query, std::vector<Point>& keys) {
    std::vector<Variable> dots;
    for (size_t i = 0; i < keys.size(); ++i) dots.push_back(b_.declare(b_.floating(0)));
    for (int64_t step = 0; step < std::ssize(query); ++step) {
      for (size_t i = 0; i < keys.size(); ++i)
        emitter_.multiplyAdd(dots[i], query[step],
                             emitter_.emitAt(attention_.key, at(keys[i], depth_, step)));
    }
    emitter_.keepInStep(dots);
    Ids scores;
    for (size_t i = 0; i < keys.size(); ++i) {
      Id dot = b_.read(dots[i]);
      if (schedule_.groupColumns > 1) dot = combineAcrossWorkgroup(b_, Add, ElementType::Float32, dot);
      emitter_.define(attention_.product, dot);
      const Id score = emitter_.emit(attention_.score, keys[i]);
      scores.push_back(b_.select(keys[i].activity.exists, score, b_.floating(-HUGE_VAL)));
    }
    return scores;
  }

  /// Whether this keeps a NaN does not matter: that score's weight is NaN either way.
  Id larger(Id first, Id second) {
    return b_.add({shader::Op::FastMax, ElementType::Float32, {first, second}});
  }
  Id weightOf(Id score, Id most) { return b_.apply(Exp, {b_.apply(Sub, {score, most})}); }
  void scale(Variable sum, Id factor) { b_.assign(sum, b_.apply(Mul, {b_.read(sum), factor})); }

  void mix(const std::vector<Point>& keys, const Ids& scores) {
    const Id before = b_.read(most_);
    Id most = before;
    for (const Id score : scores) most = larger(most, score);
    b_.assign(most_, most);
    const Id decay = weightOf(before, most);
    Ids weights;
    Id added;
    for (const Id score : scores) {
      weights.push_back(weightOf(score, most));
      added = added ? b_.apply(Add, {added, weights.back()}) : weights.back();
    }
    b_.assign(total_, b_.apply(Add, {b_.apply(Mul, {b_.read(total_), decay}), added}));
    for (int64_t feature = 0; feature < std::ssize(sums_); ++feature) {
      scale(sums_[feature], decay);
      for (size_t i = 0; i < keys.size(); ++i)
        emitter_.multiplyAdd(sums_[feature], weights[i],
                             emitter_.emitAt(attention_.mixing.right, at(keys[i], features_, feature)));
    }
  }

  /// Brings the partitions of a query to one scale, and gives each the total of all.
  void reconcilePartitions() {
    const Id mosts = b_.sharedArray(ElementType::Float32, schedule_.workgroupSize());
    const Id totals = b_.sharedArray(ElementType::Float32, schedule_.workgroupSize());
    const Expr local = b_.localIndex(schedule_.workgroupSize());
    const Id ownMost = b_.read(most_);
    b_.storeShared(mosts, local, ownMost);
    b_.storeShared(totals, local, b_.read(total_));
    b_.barrier();
    const auto load = [&](Id array, const Expr& partition) {
      return b_.loadShared(array, partition * schedule_.groupRows + query_);
    };
    emitLoop(b_, schedule_.partitions, [&](const Expr& other) {
      const Id most = load(mosts, other);
      b_.assign(most_, larger(b_.read(most_), most));
    });
    const Id overall = b_.read(most_);
    b_.assign(total_, b_.floating(0));
    emitLoop(b_, schedule_.partitions, [&](const Expr& other) {
      const Id weight = weightOf(load(mosts, other), overall);
      emitter_.multiplyAdd(total_, load(totals, other), weight);
    });
    const Id decay = weightOf(ownMost, overall);
    for (const Variable sum : sums_) scale(sum, decay);
  }

  void finish() {
    if (schedule_.partitions > 1) reconcilePartitions();
    // The softmax of a row that is all minus infinity is NaN.
    Id total = b_.read(total_);
    const Id hasKeys = b_.condition({keys_.size() - 1});
    const Id isAllMasked = b_.both(b_.apply(Equal, {total, b_.floating(0)}), hasKeys);
    total = b_.select(isAllMasked, b_.floating(NAN), total);
    const auto resultAt = [&](const Expr& feature, Id sum) {
      Point point = at(point_, features_, feature);
      point.activity = point_.activity;
      point.known = {{attention_.mixing.reduction.get(), sum}, {attention_.total.get(), total}};
      return point;
    };
    Ids sums;
    for (const Variable sum : sums_) sums.push_back(b_.read(sum));
    if (schedule_.partitions > 1) {
      return sumAcrossPartitions(b_, sums, partition_, query_, [&](const Expr& feature, Id sum) {
        Point point = resultAt(feature, sum);
        emitter_.emitResult(point, point.activity.exists);
      });
    }
    std::vector<Point> results;
    for (int64_t feature = 0; feature < std::ssize(sums); ++feature)
      results.push_back(resultAt(feature, sums[feature]));
    emitter_.emitResultsApart(results);
  }

  Emitter& emitter_;
  Builder& b_;
  const Schedule& schedule_;
  Attention attention_;
  AxisGroup keys_;
  AxisGroup depth_;
  AxisGroup features_;
  Expr partition_;
  Expr query_;
  Expr slice_;
  Point point_;
  Variable most_;   ///< the largest score so far
  Variable total_;  ///< of the weights
  std::vector<Variable> sums_;
};

}  // namespace

Schedule attentionForOneQuery(const LoweredKernel& kernel, const Target& target, int64_t workgroupSize) {
  if (!target.isSimd()) return withSize(kernel, target, 1, 1, workgroupSize);
  const auto [depth, width] = widthsOf(kernel);
  const bool fillsLanes = depth % workgroupSize == 0 && width % workgroupSize == 0;
  return withSize(kernel, target, fillsLanes ? 1 : workgroupSize, fillsLanes ? workgroupSize : 1, 1);
}

Schedules proposeAttention(const LoweredKernel& kernel, const Target& target) {
  const Attention& attention = attentionOf(kernel);
  const double queries = estimate(AxisGroup(*kernel.stage, attention.mixing.rowAxes).size());
  const int64_t size = target.isSimd() ? target.simdWidth : 64;
  Schedules schedules;
  if (queries <= static_cast<double>(target.fewRows)) {
    schedules = {attentionForOneQuery(kernel, target, size)};
  } else if (target.isSimd()) {
    schedules = {withSize(kernel, target, size, 1, 1)};
  } else {
    // A subgroup within one partition reads each key once for all its queries.
    schedules = {withSize(kernel, target, 32, 1, 4), withSize(kernel, target, size, 1, 1),
                 withSize(kernel, target, 16, 1, 8)};
    const double all = queries * estimate(AxisGroup(*kernel.stage, attention.mixing.sharedAxes).size());
    constexpr double fewKeys = 32;
    if (all >= static_cast<double>(target.invocationsToFill()) ||
        estimate(extentsOf(attention.mixing.reduction->indices)[0]) < fewKeys)
      std::swap(schedules[0], schedules[1]);
  }
  if (const Schedule best = schedules[0]; best.steps > 1) schedules.emplace_back(best).steps /= 2;
  return schedules;
}

void emitAttention(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule) {
  RunningAttention(emitter, kernel, schedule).emit();
}

}  // namespace kiln::codegen
