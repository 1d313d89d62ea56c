#include "lib/runtime/memory/transfer.h"

#include <algorithm>
#include <cstring>

#include "lib/runtime/recorder.h"

namespace kiln::runtime {
namespace {

constexpr int64_t mostStagedBytes = 8 << 20;

}  // namespace

void upload(const Device& device, const std::vector<Place>& places, const std::vector<const char*>& sources) {
  int64_t total = 0;
  for (const Place& place : places) total += place.bytes;
  if (total == 0) return;
  const DeviceBuffer staging(device, std::min(mostStagedBytes, total), DeviceBuffer::Use::Staging);
  Recorder recorder(device);
  recorder.begin();
  int64_t used = 0;
  for (size_t i = 0; i < places.size(); ++i) {
    for (int64_t done = 0; done < places[i].bytes;) {
      if (used == staging.bytes) {
        recorder.flush();
        used = 0;
      }
      const int64_t length = std::min(places[i].bytes - done, staging.bytes - used);
      std::memcpy(staging.mapped + used, sources[i] + done, length);
      recorder.copy({&staging, used, length}, places[i].part(done, length));
      used += length;
      done += length;
    }
  }
  recorder.finish();
}

void download(const Device& device, const Place& place, char* destination) {
  if (place.bytes == 0) return;
  const DeviceBuffer staging(device, std::min(mostStagedBytes, place.bytes), DeviceBuffer::Use::Staging);
  Recorder recorder(device);
  for (int64_t done = 0; done < place.bytes; done += staging.bytes) {
    const int64_t length = std::min(place.bytes - done, staging.bytes);
    recorder.begin();
    recorder.copy(place.part(done, length), {&staging, 0, length});
    recorder.finish();
    std::memcpy(destination + done, staging.mapped, length);
  }
}

void fillWithZeros(const Device& device, const DeviceBuffer& buffer) {
  Recorder recorder(device);
  recorder.begin();
  recorder.zero({&buffer, 0, buffer.bytes});
  recorder.finish();
}

}  // namespace kiln::runtime
