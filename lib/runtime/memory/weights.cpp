// A mapped file's pages are given back as soon as they have been used, so that the process never holds both
// the whole file and the whole copy.
#include "lib/runtime/memory/weights.h"

#include <algorithm>
#include <utility>

#include "lib/plan/memory_plan.h"
#include "lib/runtime/memory/transfer.h"

namespace kiln::runtime {
namespace {

/// For each weight, the index of the first that is equal to it. A bundle stores equal bytes once, so their
/// addresses are enough to compare.
std::vector<size_t> findOriginals(const std::vector<Weight>& weights) {
  const auto isSame = [](const WeightPart& left, const WeightPart& right) {
    return left.stored.data() == right.stored.data() && left.stored.size() == right.stored.size() &&
           left.layouts == right.layouts;
  };
  std::map<const char*, std::vector<size_t>> byAddress;
  std::vector<size_t> originals;
  for (const Weight& weight : weights) {
    std::vector<size_t>& alike = byAddress[weight.empty() ? nullptr : weight[0].stored.data()];
    alike.push_back(originals.size());
    originals.push_back(*std::ranges::find_if(
        alike, [&](size_t other) { return std::ranges::equal(weight, weights[other], isSame); }));
  }
  return originals;
}

/// Weights are spread over several blocks, because a device may refuse one very large allocation.
void allocate(const Device& device, const std::vector<Place*>& places, Blocks& blocks) {
  constexpr int64_t blockBytes = int64_t{256} << 20;
  for (size_t first = 0, next = 0; first < places.size(); first = next) {
    int64_t used = 0;
    for (; next < places.size() && (next == first || used + paddedSize(places[next]->bytes) <= blockBytes);
         ++next) {
      places[next]->offset = used;
      used += paddedSize(places[next]->bytes);
    }
    blocks.push_back(device.allocate(used, Memory::Device));
    for (size_t i = first; i < next; ++i) places[i]->buffer = blocks.back().get();
  }
}

/// Gathers small copies, since each upload waits for the device.
class Copier {
 public:
  explicit Copier(const Device& device) : device_(device) {}

  void add(const Buffer& bytes, const Place& place) {
    for (int64_t done = 0; done < place.bytes; done += batchBytes) {
      const int64_t length = std::min(place.bytes - done, batchBytes);
      waiting_.emplace_back(bytes.slice(done, length), place.part(done, length));
      waitingBytes_ += length;
      if (waitingBytes_ >= batchBytes) flush();
    }
  }

  void flush() {
    std::vector<Place> staged;
    std::vector<const char*> sources;
    for (const auto& [bytes, place] : waiting_) {
      if (place.buffer->mapped) {
        std::ranges::copy(bytes.view(), place.host());
      } else {
        staged.push_back(place);
        sources.push_back(bytes.data());
      }
    }
    upload(device_, staged, sources);
    // The system maps a file in large pages, so this batch has brought the end of the last one back.
    for (const auto* batch : {&last_, &waiting_}) {
      for (const auto& [bytes, place] : *batch) bytes.evict();
    }
    last_ = std::exchange(waiting_, {});
    waitingBytes_ = 0;
  }

 private:
  static constexpr int64_t batchBytes = 4 << 20;

  const Device& device_;
  std::vector<std::pair<Buffer, Place>> last_;
  std::vector<std::pair<Buffer, Place>> waiting_;
  int64_t waitingBytes_ = 0;
};

}  // namespace

std::vector<Place> loadWeights(const Device& device, const std::vector<Weight>& weights, Blocks& blocks) {
  const std::vector<size_t> originals = findOriginals(weights);
  std::vector<Place> places(weights.size());
  std::vector<Place*> distinct;
  for (size_t i = 0; i < weights.size(); ++i) {
    places[i].bytes = loadedBytes(weights[i]);
    if (originals[i] == i) distinct.push_back(&places[i]);
  }
  allocate(device, distinct, blocks);

  std::vector<std::pair<const WeightPart*, Place>> parts;
  for (size_t i = 0; i < weights.size(); ++i) {
    places[i] = places[originals[i]];
    if (originals[i] != i) continue;
    int64_t offset = 0;
    for (const WeightPart& part : weights[i])
      offset += parts.emplace_back(&part, places[i].part(offset, part.loadedBytes())).second.bytes;
  }
  // A derived part needs all of its source at once, so it is made while the device's copy is still small.
  std::ranges::stable_partition(parts, [](const auto& entry) { return entry.first->isDerived(); });
  Copier copier(device);
  for (const auto& [part, place] : parts) {
    if (part->isDerived() && place.buffer->mapped) {
      part->load(place.host());
    } else {
      copier.add(part->isDerived() ? loaded({*part}) : part->stored, place);
    }
    if (part->isDerived()) part->stored.evict();
  }
  copier.flush();
  return places;
}

}  // namespace kiln::runtime
