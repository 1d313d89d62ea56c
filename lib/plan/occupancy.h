// Which bytes of an arena are taken at which times.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace kiln {

/// A half-open interval of steps or of bytes.
struct Span {
  int64_t first = INT64_MAX;
  int64_t last = INT64_MIN;

  bool isEmpty() const { return first >= last; }
  void cover(int64_t point) { *this = {std::min(first, point), std::max(last, point + 1)}; }
};

/// A binary tree over time whose nodes keep merged ranges of bytes, so a search looks at a few short lists
/// and not at every tensor.
class Occupancy {
 public:
  /// Times are from 0 to `duration - 1`.
  explicit Occupancy(int64_t duration);

  /// Takes the lowest `size` bytes that are free for the whole of `life`, and returns their offset.
  int64_t take(Span life, int64_t size);

 private:
  using Ranges = std::vector<Span>;  ///< in order, and never touching
  struct Period {
    Ranges throughout;  ///< taken by lifetimes that cover this period but not its parent
    Ranges within;      ///< `throughout` of this period and of all its descendants
  };

  void findPeriods(size_t node, Span period, Span life);

  int64_t duration_;
  std::vector<Period> periods_;
  std::vector<Period*> covered_;  ///< the periods that make up the lifetime being placed
  std::vector<Period*> cut_;      ///< their ancestors
  std::vector<const Ranges*> obstacles_;
};

}  // namespace kiln
