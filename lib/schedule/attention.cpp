// The softmax is the running one of Milakov and Gimelshein, so a score lives only in a register. A workgroup
// has `groupRows` queries. Where those are too few to fill it, a GPU gives each query `partitions` of the
// keys, and a vector target lays its lanes along the features (`groupColumns`).
#include <algorithm>

#include "backends/vulkan/printer/glsl.h"
#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/emit/workgroup.h"
#include "lib/schedule/schedules.h"

namespace kiln::vulkan {
namespace {

Attention attentionOf(const Stage& kernel) {
  auto attention = findAttention(kernel);
  if (!attention) throw InternalError("this schedule is only for attention");
  return *attention;
}

/// Of a key and of a value.
std::array<int64_t, 2> widthsOf(const Stage& kernel) {
  const Attention attention = attentionOf(kernel);
  return {extentsOf(attention.product->indices)[0].constant(),
          AxisGroup(kernel, attention.mixing.columnAxes).extent().constant()};
}

Schedule withSize(const Stage& kernel, const Target& target, int64_t queries, int64_t slices,
                  int64_t partitions) {
  // Each block of keys rescales every sum, so blocks are as long as the size of the code allows.
  const auto [depth, width] = widthsOf(kernel);
  const int64_t budget = target.isSimd() ? 1024 : 256;
  const int64_t keys = std::clamp<int64_t>(budget * slices / std::max<int64_t>(depth + width, 1), 1, 8);
  return {.kind = Schedule::Kind::Attention,
          .groupRows = queries,
          .groupColumns = slices,
          .partitions = partitions,
          .steps = static_cast<int64_t>(std::bit_floor<uint64_t>(keys))};
}

class RunningAttention {
 public:
  RunningAttention(Emitter& emitter, const Stage& kernel, const Schedule& schedule)
      : emitter_(emitter),
        shader_(emitter.shader()),
        kernel_(kernel),
        schedule_(schedule),
        attention_(attentionOf(kernel)),
        keys_(attention_.mixing.reduction->indices),
        depth_(attention_.product->indices),
        features_(kernel, attention_.mixing.columnAxes) {
    const Indices owner = unflatten(shader_.localIndex(schedule.workgroupSize()),
                                    {schedule.partitions, schedule.groupRows, schedule.groupColumns});
    partition_ = owner[0];
    query_ = owner[1];
    slice_ = owner[2];
    const AxisGroup batch(kernel, attention_.mixing.sharedAxes);
    const AxisGroup queries(kernel, attention_.mixing.rowAxes);
    const Indices tile =
        tileOfWorkgroup(shader_, {batch.extent(), ceilDiv(queries.extent(), schedule.groupRows)});
    batch.bindTo(point_.bindings, tile[0]);
    bindTileElement(shader_, queries, tile[1], schedule.groupRows, query_, point_);
  }

  void emit() {
    Strings query;
    for (int64_t i = 0; i < shareOf(depth_); ++i)
      query.push_back(emitter_.emitAt(attention_.query, at(point_, depth_, i)).text);
    // Finite, so that a first block of masked keys has weights of 0 and not NaN.
    most_ = shader_.declare("float", "-3.4028234e38");
    total_ = shader_.declare("float", "0.0");
    for (int64_t i = 0; i < shareOf(features_); ++i) sums_.push_back(shader_.declare("float", "0.0"));

    const int64_t blockSize = schedule_.steps * schedule_.partitions;
    emitLoop(shader_, ceilDiv(keys_.extent(), blockSize), [&](const Expr& block) {
      std::vector<Point> keys(schedule_.steps, {point_.bindings});
      for (int64_t i = 0; i < schedule_.steps; ++i)
        bindTileElement(shader_, keys_, block, blockSize, partition_ * schedule_.steps + i, keys[i]);
      mix(keys, score(query, keys));
    });
    finish();
  }

 private:
  int64_t shareOf(const AxisGroup& axes) const { return axes.extent().constant() / schedule_.groupColumns; }

  /// With `axes` at this invocation's `offset`-th position.
  Point at(const Point& outer, const AxisGroup& axes, const Expr& offset) const {
    Point point{outer.bindings};
    axes.bindTo(point.bindings, offset * schedule_.groupColumns + slice_);
    return point;
  }

  Strings score(const Strings& query, std::vector<Point>& keys) {
    Strings scores;
    for (size_t i = 0; i < keys.size(); ++i) scores.push_back(shader_.declare("float", "0.0"));
    for (int64_t step = 0; step < std::ssize(query); ++step) {
      for (size_t i = 0; i < keys.size(); ++i)
        emitter_.multiplyAdd(scores[i], query[step],
                             emitter_.emitAt(attention_.key, at(keys[i], depth_, step)).text);
    }
    emitter_.keepInStep(scores);
    for (size_t i = 0; i < keys.size(); ++i) {
      if (schedule_.groupColumns > 1)
        combineAcrossWorkgroup(shader_, Opcode::Add, ElementType::Float32, scores[i]);
      emitter_.define(attention_.product, {scores[i], true});
      scores[i] = emitter_.emit(attention_.score, keys[i]).text;
      if (const std::string& exists = keys[i].activity.exists.text; !exists.empty())
        scores[i] = shader_.declare("float", selectText(exists, scores[i], "uintBitsToFloat(0xff800000u)"));
    }
    return scores;
  }

  std::string weightOf(const std::string& score, const std::string& most) {
    return shader_.declare(
        "float", operationText(shader_, Opcode::Exp, ElementType::Float32, {concat(score, " - ", most)}));
  }

  void mix(const std::vector<Point>& keys, const Strings& scores) {
    // Whether max() keeps a NaN does not matter: that score's weight is NaN either way.
    const std::string before = shader_.declare("float", most_);
    for (const std::string& score : scores) shader_.line(most_, " = max(", most_, ", ", score, ");");
    const std::string decay = weightOf(before, most_);
    Strings weights;
    for (const std::string& score : scores) weights.push_back(weightOf(score, most_));
    shader_.line(total_, " = ", total_, " * ", decay, " + (", join(weights, " + "), ");");
    for (int64_t feature = 0; feature < std::ssize(sums_); ++feature) {
      shader_.line(sums_[feature], " *= ", decay, ';');
      for (size_t i = 0; i < keys.size(); ++i)
        emitter_.multiplyAdd(sums_[feature], weights[i],
                             emitter_.emitAt(attention_.mixing.right, at(keys[i], features_, feature)).text);
    }
  }

  /// Brings the partitions of a query to one scale, and gives each the total of all.
  void reconcilePartitions() {
    const std::string mosts = shader_.sharedArray("float", schedule_.workgroupSize());
    const std::string totals = shader_.sharedArray("float", schedule_.workgroupSize());
    shader_.line(mosts, "[local] = ", most_, "; ", totals, "[local] = ", total_, "; barrier();");
    const auto forEachPartition = [&](const std::function<void(const std::string&)>& visit) {
      emitLoop(shader_, schedule_.partitions, [&](const Expr& other) {
        visit(concat('[', shader_.index(other * schedule_.groupRows + query_).text, ']'));
      });
    };
    const std::string overall = shader_.declare("float", most_);
    forEachPartition([&](const std::string& other) {
      shader_.line(overall, " = max(", overall, ", ", mosts, other, ");");
    });
    shader_.line(total_, " = 0.0;");
    forEachPartition([&](const std::string& other) {
      emitter_.multiplyAdd(total_, totals + other, weightOf(mosts + other, overall));
    });
    const std::string decay = weightOf(most_, overall);
    for (const std::string& sum : sums_) shader_.line(sum, " *= ", decay, ';');
  }

  void finish() {
    if (schedule_.partitions > 1) reconcilePartitions();
    // The softmax of a row that is all minus infinity is NaN.
    const Code isAllMasked = both({total_ + " == 0.0"}, shader_.condition({keys_.extent() - 1}));
    shader_.line(total_, " = ", selectText(isAllMasked.text, "uintBitsToFloat(0x7fc00000u)", total_), ';');
    const auto resultAt = [&](const Expr& feature, const std::string& sum) {
      Point point = at(point_, features_, feature);
      point.activity = point_.activity;
      point.known = {{attention_.mixing.reduction.get(), {sum, true}},
                     {attention_.total.get(), {total_, true}}};
      return point;
    };
    if (schedule_.partitions > 1) {
      return sumAcrossPartitions(shader_, sums_, partition_, query_,
                                 [&](const Expr& feature, const std::string& sum) {
                                   Point point = resultAt(feature, sum);
                                   emitter_.emitResult(kernel_, point, point.activity.exists);
                                 });
    }
    std::vector<Point> results;
    for (int64_t feature = 0; feature < std::ssize(sums_); ++feature)
      results.push_back(resultAt(feature, sums_[feature]));
    emitter_.emitResultsApart(kernel_, results);
  }

  Emitter& emitter_;
  Shader& shader_;
  const Stage& kernel_;
  const Schedule& schedule_;
  Attention attention_;
  AxisGroup keys_;
  AxisGroup depth_;
  AxisGroup features_;
  Expr partition_;
  Expr query_;
  Expr slice_;
  Point point_;
  std::string most_;
  std::string total_;
  Strings sums_;
};

}  // namespace

Schedule attentionForOneQuery(const Stage& kernel, const Target& target, int64_t workgroupSize) {
  if (!target.isSimd()) return withSize(kernel, target, 1, 1, workgroupSize);
  const auto [depth, width] = widthsOf(kernel);
  const bool fillsLanes = depth % workgroupSize == 0 && width % workgroupSize == 0;
  return withSize(kernel, target, fillsLanes ? 1 : workgroupSize, fillsLanes ? workgroupSize : 1, 1);
}

Schedules proposeAttention(const Stage& kernel, const Target& target) {
  const Attention attention = attentionOf(kernel);
  const double queries = estimate(AxisGroup(kernel, attention.mixing.rowAxes).extent());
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
    const double all = queries * estimate(AxisGroup(kernel, attention.mixing.sharedAxes).extent());
    constexpr double fewKeys = 32;
    if (all >= static_cast<double>(target.invocationsToFill()) ||
        estimate(extentsOf(attention.mixing.reduction->indices)[0]) < fewKeys)
      std::swap(schedules[0], schedules[1]);
  }
  if (const Schedule best = schedules[0]; best.steps > 1) schedules.emplace_back(best).steps /= 2;
  return schedules;
}

void emitAttention(Emitter& emitter, const Stage& kernel, const Schedule& schedule) {
  RunningAttention(emitter, kernel, schedule).emit();
}

}  // namespace kiln::vulkan
