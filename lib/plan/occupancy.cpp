#include "lib/plan/occupancy.h"

namespace kiln {
namespace {

/// The lowest offset, from `offset` on, at which `size` bytes overlap none of the ranges.
int64_t firstGap(const std::vector<Span>& ranges, int64_t offset, int64_t size) {
  auto range = std::ranges::upper_bound(ranges, offset, {}, &Span::last);
  for (; range != ranges.end() && range->first < offset + size; ++range) offset = range->last;
  return offset;
}

void merge(std::vector<Span>& ranges, Span added) {
  const auto first = std::ranges::lower_bound(ranges, added.first, {}, &Span::last);
  auto last = first;
  for (; last != ranges.end() && last->first <= added.last; ++last)
    added = {std::min(added.first, last->first), std::max(added.last, last->last)};
  if (first == last) {
    ranges.insert(first, added);
  } else {
    *first = added;
    ranges.erase(first + 1, last);
  }
}

}  // namespace

Occupancy::Occupancy(int64_t duration) : duration_(duration), periods_(2 * duration) {}

// The tree is stored in preorder: a node, the subtree of its first half, and then that of its second half.
void Occupancy::findPeriods(size_t node, Span period, Span life) {
  if (life.first <= period.first && period.last <= life.last) {
    covered_.push_back(&periods_[node]);
    return;
  }
  cut_.push_back(&periods_[node]);
  const int64_t middle = (period.first + period.last) / 2;
  if (life.first < middle) findPeriods(node + 1, {period.first, middle}, life);
  if (life.last > middle) findPeriods(node + 2 * (middle - period.first), {middle, period.last}, life);
}

int64_t Occupancy::take(Span life, int64_t size) {
  if (life.isEmpty()) return 0;
  covered_.clear();
  cut_.clear();
  findPeriods(0, {0, duration_}, life);
  obstacles_.clear();
  for (const Period* period : cut_) {
    if (!period->throughout.empty()) obstacles_.push_back(&period->throughout);
  }
  for (const Period* period : covered_) obstacles_.push_back(&period->within);

  int64_t offset = 0;
  for (int64_t before = -1; before != offset;) {
    before = offset;
    for (const Ranges* ranges : obstacles_) offset = firstGap(*ranges, offset, size);
  }
  const Span place{offset, offset + size};
  for (Period* period : cut_) merge(period->within, place);
  for (Period* period : covered_) {
    merge(period->within, place);
    merge(period->throughout, place);
  }
  return offset;
}

}  // namespace kiln
