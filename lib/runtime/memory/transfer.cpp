#include "lib/runtime/memory/transfer.h"

#include <algorithm>
#include <cstring>

#include "lib/plan/memory_plan.h"
#include "lib/runtime/recorder.h"

namespace kiln::runtime {

constexpr int64_t mostStagedBytes = 8 << 20;

void upload(const Device& device, const std::vector<Place>& places, const std::vector<const char*>& sources) {
  int64_t total = 0;
  for (const Place& place : places) total += place.bytes;
  if (total == 0) return;
  const auto staging = device.allocate(std::min(mostStagedBytes, total), Memory::Host);
  Recorder recorder(device);
  recorder.submit([&] {
    int64_t used = 0;
    for (size_t i = 0; i < places.size(); ++i) {
      for (int64_t done = 0; done < places[i].bytes;) {
        if (used == staging->bytes) {
          recorder.flush();
          used = 0;
        }
        const int64_t length = std::min(places[i].bytes - done, staging->bytes - used);
        std::memcpy(staging->mapped + used, sources[i] + done, length);
        recorder.copy({staging.get(), used, length}, places[i].part(done, length));
        used += length;
        done += length;
      }
    }
  });
  recorder.wait();
}

void download(const Device& device, const Place& place, char* destination) {
  if (place.bytes == 0) return;
  const auto staging = device.allocate(std::min(mostStagedBytes, place.bytes), Memory::Host);
  Recorder recorder(device);
  for (int64_t done = 0; done < place.bytes; done += staging->bytes) {
    const int64_t length = std::min(place.bytes - done, staging->bytes);
    recorder.submit([&] { recorder.copy(place.part(done, length), {staging.get(), 0, length}); });
    recorder.wait();
    std::memcpy(destination + done, staging->mapped, length);
  }
}

std::unique_ptr<DeviceBuffer> allocateZeros(const Device& device, int64_t bytes, Memory memory) {
  std::unique_ptr<DeviceBuffer> buffer = device.allocate(paddedSize(bytes), memory);
  if (buffer->mapped) {
    std::memset(buffer->mapped, 0, buffer->bytes);
    return buffer;
  }
  Recorder recorder(device);
  recorder.submit([&] { recorder.zero({buffer.get(), 0, buffer->bytes}); });
  recorder.wait();
  return buffer;
}

}  // namespace kiln::runtime
