#include <algorithm>

#include "kiln/ir/builder.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

/// Returns the shortest period of `data` along an axis.
Array onePeriod(const Array& data, size_t axis) {
  Integers shape = data.shape();
  const int64_t size = shape[axis];
  const std::string_view bytes = data.bytes().view();
  const size_t block = bytes.size() / countElements({shape.begin(), shape.begin() + axis});
  for (int64_t period = 1; period <= size / 2; ++period) {
    const size_t length = block / size * period;
    bool repeats = size % period == 0;
    for (size_t start = 0; repeats && start < bytes.size(); start += block)
      repeats = bytes.substr(start, block - length) == bytes.substr(start + length, block - length);
    if (!repeats) continue;
    std::string kept;
    for (size_t start = 0; start < bytes.size(); start += block) kept += bytes.substr(start, length);
    shape[axis] = period;
    return {data.type(), shape, Buffer(std::move(kept))};
  }
  return data;
}

/// Runtimes have a Tile for these types at every opset.
bool mayTile(const Tensor& weight) {
  using enum ElementType;
  return std::ranges::count(std::vector{Float32, Float16, Float64, Int32, Int64}, weight.type()) > 0 &&
         weight.data().size() > 0;
}

}  // namespace

bool foldPeriodicWeights(Graph& graph) {
  constexpr size_t bytesOfTile = 128;
  const std::unordered_set<const Tensor*> settings = findSettings(graph);
  bool changed = false;
  for (Tensor* weight : graph.weights()) {
    if (settings.contains(weight) || !mayTile(*weight)) continue;
    Array period = weight->data();
    Integers repeats = period.shape();
    for (size_t axis = 0; axis < repeats.size(); ++axis) {
      period = onePeriod(period, axis);
      repeats[axis] /= period.shape()[axis];
    }
    if (period.bytes().size() + bytesOfTile >= weight->data().bytes().size()) continue;
    graph.replaceUses(weight, GraphBuilder(graph, "").add("Tile", {period, repeats}));
    changed = true;
  }
  return changed;
}

}  // namespace kiln
