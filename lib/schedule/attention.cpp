// The softmax is the running one of Milakov and Gimelshein, so a score lives only in a register. A workgroup
// has `groupRows` queries. Where those are too few to fill it, a query's features are cut into `groupColumns`
// slices, and a GPU also shares its keys among `partitions`.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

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
  return {extentsOf(attention.product->indices)[0].constant(), attention.width};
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
        body_(kernel.stage->body),
        attention_(attentionOf(kernel)),
        keys_(attention_.mixing.reduction->indices),
        depth_(attention_.product->indices),
        features_(*kernel.stage, attention_.mixing.columnAxes) {
    if (attention_.isPiece) features_.shape = {attention_.width};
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
      const Ids parts = partialProducts(query, keys);
      const auto [decay, weights] = hasKeyInEachLane() ? weighInLanes(parts, block) : weigh(parts, keys);
      mix(keys, decay, weights);
    });
    if (hasKeyInEachLane())
      b_.assign(total_, combineAcrossWorkgroup(b_, Add, ElementType::Float32, b_.read(total_)));
    finish();
  }

 private:
  int64_t shareOf(const AxisGroup& axes) const { return axes.size().constant() / schedule_.groupColumns; }

  /// With `axes` at this invocation's `offset`-th position.
  Point at(const Point& outer, const AxisGroup& axes, const Expr& offset) const {
    Point point{outer.bindings};
    // A GPU's slices are interleaved in runs of four, so that neighbours load adjacent vectors.
    const int64_t run = !b_.target().isSimd() && shareOf(axes) % quad == 0 ? quad : 1;
    axes.bindTo(point.bindings,
                (floorDiv(offset, run) * schedule_.groupColumns + slice_) * run + mod(offset, run));
    return point;
  }

  /// Gives each slice of a query the sums over all of them.
  Ids sumOverSlices(Ids sums) {
    const int64_t slices = schedule_.groupColumns;
    if (slices == 1) return sums;
    if (b_.target().isSimd()) {
      for (Id& sum : sums) sum = combineAcrossWorkgroup(b_, Add, ElementType::Float32, sum);
      return sums;
    }
    const int64_t size = schedule_.workgroupSize();
    const Id array = b_.scratchArray(ElementType::Float32, std::ssize(sums) * size);
    for (int64_t i = 0; i < std::ssize(sums); ++i)
      b_.storeShared(array, i * size + b_.localIndex(size), sums[i]);
    b_.barrier();
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const Expr start = i * size + (partition_ * schedule_.groupRows + query_) * slices;
      sums[i] = b_.loadShared(array, start);
      for (int64_t slice = 1; slice < slices; ++slice)
        sums[i] = b_.apply(Add, {sums[i], b_.loadShared(array, start + slice)});
    }
    b_.barrier();
    return sums;
  }

  /// This slice's part of the query's product with each key.
  Ids partialProducts(const Ids& query, const std::vector<Point>& keys) {
    std::vector<Variable> dots;
    for (size_t i = 0; i < keys.size(); ++i) dots.push_back(b_.declare(b_.floating(0)));
    for (int64_t step = 0; step < std::ssize(query); ++step) {
      for (size_t i = 0; i < keys.size(); ++i)
        emitter_.multiplyAdd(dots[i], query[step],
                             emitter_.emitAt(attention_.key, at(keys[i], depth_, step)));
    }
    emitter_.keepInStep(dots);
    Ids parts;
    for (const Variable dot : dots) parts.push_back(b_.read(dot));
    return parts;
  }

  Id scoreOf(Id product, Point& key, Id exists) {
    emitter_.define(attention_.product, product);
    return b_.select(exists, emitter_.emit(attention_.score, key), b_.floating(-HUGE_VAL));
  }

  /// Whether this keeps a NaN does not matter: that score's weight is NaN either way.
  Id larger(Id first, Id second) {
    return b_.add({shader::Op::FastMax, ElementType::Float32, {first, second}});
  }
  Id weightOf(Id score, Id most) { return b_.apply(Exp, {b_.apply(Sub, {score, most})}); }
  void scale(Variable sum, Id factor) { b_.assign(sum, b_.apply(Mul, {b_.read(sum), factor})); }

  struct Weights {
    Id decay;  ///< of all that came before this block of keys
    Ids ofKeys;
  };

  /// Takes the scores into the running maximum and total. `blockMost` is the largest of them.
  Weights addScores(const Ids& scores, Id blockMost) {
    const Id before = b_.read(most_);
    const Id most = larger(before, blockMost);
    b_.assign(most_, most);
    Weights weights{weightOf(before, most), {}};
    Id added;
    for (const Id score : scores) {
      weights.ofKeys.push_back(weightOf(score, most));
      added = added ? b_.apply(Add, {added, weights.ofKeys.back()}) : weights.ofKeys.back();
    }
    b_.assign(total_, b_.apply(Add, {b_.apply(Mul, {b_.read(total_), weights.decay}), added}));
    return weights;
  }

  Weights weigh(const Ids& parts, std::vector<Point>& keys) {
    Ids scores = sumOverSlices(parts);
    Id most;
    for (size_t i = 0; i < keys.size(); ++i) {
      scores[i] = scoreOf(scores[i], keys[i], keys[i].activity.exists);
      most = most ? larger(most, scores[i]) : scores[i];
    }
    return addScores(scores, most);
  }

  /// Whether each lane scores one key of a block, and has its own part of the total.
  bool hasKeyInEachLane() const {
    return b_.target().isSimd() && schedule_.groupColumns > 1 && schedule_.groupColumns == schedule_.steps;
  }

  // In each round, a lane keeps half of its sums and swaps the other half for its partner's.
  Weights weighInLanes(Ids parts, const Expr& block) {
    const auto fromLane = [&](Id value, Id mask) {
      return b_.add({shader::Op::ShuffleXor, ElementType::Float32, {value, mask}});
    };
    const Id lane = b_.convert(b_.index(slice_), ElementType::Uint32);
    for (int64_t half = schedule_.steps / 2; half > 0; half /= 2) {
      const Id isLow = b_.apply(Equal, {b_.apply(And, {lane, b_.word(half)}), b_.word(0)});
      for (int64_t i = 0; i < half; ++i) {
        parts[i] = b_.apply(Add, {b_.select(isLow, parts[i], parts[i + half]),
                                  fromLane(b_.select(isLow, parts[i + half], parts[i]), b_.word(half))});
      }
    }
    Point key{point_.bindings};
    bindLanes(b_, keys_, block, key);
    const Id score = scoreOf(parts[0], key, key.activity.isUseful);
    Id most = score;
    for (int64_t half = schedule_.steps / 2; half > 0; half /= 2)
      most = larger(most, fromLane(most, b_.word(half)));
    const auto [decay, own] = addScores({score}, most);
    Ids weights;
    for (int64_t i = 0; i < schedule_.steps; ++i)
      weights.push_back(fromLane(own[0], b_.apply(Xor, {lane, b_.word(i)})));
    return {decay, weights};
  }

  void mix(const std::vector<Point>& keys, Id decay, const Ids& weights) {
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
      return b_.loadShared(array, (partition * schedule_.groupRows + query_) * schedule_.groupColumns);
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

  void storeStatistics() {
    const Id isFirst = b_.both(point_.activity.exists, b_.condition({-partition_ - slice_}));
    for (const int64_t column : {0, 1}) {
      Point point = point_.with(features_.variables, {attention_.width + column});
      point.known = {{attention_.most().get(), b_.read(most_)}, {attention_.total.get(), b_.read(total_)}};
      emitter_.emitResult(point, isFirst);
    }
  }

  void finish() {
    if (schedule_.partitions > 1) reconcilePartitions();
    if (attention_.isPiece) storeStatistics();
    // The softmax of a row that is all minus infinity is NaN.
    Id total = b_.read(total_);
    const Id hasKeys = b_.condition({keys_.size() - 1});
    const Id isAllMasked = b_.both(b_.apply(Equal, {total, b_.floating(0)}), hasKeys);
    total = b_.select(isAllMasked, b_.floating(NAN), total);
    const auto resultAt = [&](const Expr& feature, Id sum) {
      Point point = at(point_, features_, feature);
      point.activity = point_.activity;
      point.known = {{attention_.mixing.reduction.get(), sum}, {attention_.total.get(), total}};
      // The body of a piece tests whether its column is a feature, which the simplifier cannot always prove.
      if (attention_.isPiece) point.known.emplace(body_.get(), emitter_.emit(body_->operands[0], point));
      return point;
    };
    Ids sums;
    for (const Variable sum : sums_) sums.push_back(b_.read(sum));
    if (schedule_.partitions > 1) {
      return sumAcrossPartitions(b_, sums, partition_, query_ * schedule_.groupColumns + slice_,
                                 [&](const Expr& feature, Id sum) {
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
  Value body_;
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
  const auto [depth, width] = widthsOf(kernel);
  if (!target.isSimd()) {
    // Slices read a key together, and keep a wide head from filling the registers.
    constexpr int64_t mostSlices = 16;
    constexpr int64_t leastEach = 8;
    int64_t slices = std::gcd(std::gcd(depth, width), mostSlices);
    while (slices > 1 && std::max(depth, width) < leastEach * slices) slices /= 2;
    Schedule schedule = withSize(kernel, target, 1, slices, workgroupSize / slices);
    schedule.steps = std::min<int64_t>(schedule.steps, quad);
    return schedule;
  }
  const bool fillsLanes = depth % workgroupSize == 0 && width % workgroupSize == 0;
  return withSize(kernel, target, fillsLanes ? 1 : workgroupSize, fillsLanes ? workgroupSize : 1, 1);
}

Schedules proposeAttention(const LoweredKernel& kernel, const Target& target) {
  const Attention& attention = attentionOf(kernel);
  const double queries = estimate(AxisGroup(*kernel.stage, attention.mixing.rowAxes).size());
  const int64_t size = target.isSimd() ? target.simdWidth : 64;
  Schedules schedules;
  if (attention.isPiece || queries <= static_cast<double>(target.fewRows)) {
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
