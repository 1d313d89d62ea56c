#include "lib/bundle/share_matrices.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace kiln {
namespace {

/// The shape and a few elements, which tell nearly all different matrices apart.
using Fingerprint = std::array<uint64_t, 19>;

Fingerprint fingerprintOf(const StoredMatrix& matrix) {
  const MatrixLayout& layout = matrix.layout;
  Fingerprint fingerprint{static_cast<uint64_t>(layout.bits), static_cast<uint64_t>(layout.rows),
                          static_cast<uint64_t>(layout.columns)};
  for (int64_t i = 3; i < std::ssize(fingerprint); ++i)
    fingerprint[i] = matrix.at(i * 7919 % layout.rows, i * 104729 % layout.columns);
  return fingerprint;
}

}  // namespace

void shareMatrices(const std::vector<Weight*>& weights) {
  std::vector<WeightPart*> matrices;
  std::multimap<int64_t, Buffer> plainBySize;
  for (Weight* weight : weights) {
    for (WeightPart& part : *weight) {
      if (part.layouts) {
        matrices.push_back(&part);
      } else {
        plainBySize.emplace(part.stored.size(), part.stored);
      }
    }
  }

  // The layout with the least padding is the one to store.
  std::ranges::stable_sort(matrices, {}, [](const WeightPart* part) { return part->stored.size(); });
  std::map<Fingerprint, std::vector<StoredMatrix>> homes;
  std::set<std::array<int64_t, 3>> shapes;
  for (WeightPart* part : matrices) {
    const StoredMatrix own{part->stored, part->layouts->stored};
    // A weight that a kernel reads as it is must be stored anyway. A tied embedding is the usual one.
    if (const auto [bits, rows, columns] = std::array{own.layout.bits, own.layout.rows, own.layout.columns};
        shapes.insert({bits, rows, columns}).second) {
      for (const MatrixLayout& layout :
           {MatrixLayout::columnMajor(bits, rows, columns), MatrixLayout::rowMajor(bits, rows, columns)}) {
        for (auto [plain, end] = plainBySize.equal_range(layout.bytes()); plain != end; ++plain)
          homes[fingerprintOf({plain->second, layout})].push_back({plain->second, layout});
      }
    }
    std::vector<StoredMatrix>& alike = homes[fingerprintOf(own)];
    const auto home = std::ranges::find(alike, own);
    if (home == alike.end()) {
      alike.push_back(own);
    } else {
      part->stored = home->bytes;
      part->layouts->stored = home->layout;
    }
  }
}

}  // namespace kiln
