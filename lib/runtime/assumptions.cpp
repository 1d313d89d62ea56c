#include "lib/runtime/assumptions.h"

#include <algorithm>

namespace kiln::runtime {

SizeValues foreseeSizes(const Plan& plan, const SizeValues& before, const SizeValues& now) {
  constexpr int64_t mostStepsAhead = 1024;
  constexpr int64_t leastRoom = 256;
  if (before.size() != now.size() || before == now || plan.states.empty()) return {};
  SizeValues later = now;
  for (auto& [name, value] : later) {
    const int64_t step = value - before.at(name);
    if (step < 0) return {};
    // Large steps would set aside far more memory than the run needs.
    value = std::min(value + std::min(mostStepsAhead * step, std::max(value, leastRoom)), Expr::largestSize);
  }
  return later;
}

void Assumptions::reset(const SizeValues& now, const SizeValues& later) {
  *this = {};
  now_ = now;
  later_ = later;
  for (const auto& [name, value] : later) {
    if (value != now.at(name)) changing_.push_back(Expr::size(name));
  }
}

bool Assumptions::isFollowed(const Expr& size) {
  if (changing_.empty() || size.isConstant()) return false;
  if (ranges_.contains(size)) return true;
  if (std::ranges::none_of(changing_, [&](const Expr& changing) { return size.mentions(changing); }))
    return false;
  // A size that steps set has a different value at each of them, so nothing may change after all.
  if (mentionsLateSize(size)) changing_.clear();
  return !changing_.empty();
}

void Assumptions::add(const Expr& size, Range range) {
  if (!isFollowed(size)) return;
  Range& known = ranges_.emplace(size, range).first->second;
  known = {std::max(known.low, range.low), std::min(known.high, range.high)};
}

int64_t Assumptions::roomFor(const Expr& size, int64_t value) {
  if (!isFollowed(size)) return value;
  const int64_t room = std::max(value, evaluate(size, later_, knownLater_));
  add(size, {0, room});
  return room;
}

bool Assumptions::holdFor(const SizeValues& sizes, NamedValues& known) const {
  const auto isAllowed = [&](const auto& now, const auto& given) {
    return now == given || (!changing_.empty() && later_.at(now.first) != now.second);
  };
  return std::ranges::equal(now_, sizes, isAllowed) && std::ranges::all_of(ranges_, [&](const auto& entry) {
           const int64_t value = evaluate(entry.first, sizes, known);
           return entry.second.low <= value && value <= entry.second.high;
         });
}

}  // namespace kiln::runtime
