#include "backends/webgpu/device/commands.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kiln/support/error.h"
#include "lib/plan/memory_plan.h"
#include "lib/runtime/llvmpipe.h"

namespace kiln::runtime::webgpu {
namespace {

constexpr int64_t word = 4;

/// The smallest place that holds this one, and starts and ends at multiples of `unit`.
Place widened(const Place& place, int64_t unit) {
  const int64_t start = place.offset / unit * unit;
  return {place.buffer, start, roundedUp(place.offset + place.bytes - start, unit)};
}

WGPUBuffer handleOf(const Place& place) { return bufferOf(place).handle.get(); }

}  // namespace

WebGpuCommands::~WebGpuCommands() {
  try {
    WebGpuCommands::wait();
  } catch (...) {  // NOLINT(bugprone-empty-catch): nobody is left to want the results
  }
}

void WebGpuCommands::begin(void* external) {
  if (external) throw UsageError("a WebGPU device cannot record into a Vulkan command buffer");
  commands_.clear();
  uploads_.clear();
  readBacks_.clear();
  retired_.clear();
  sizeSlots_.reset();
}

void WebGpuCommands::noteRead(const Place& place) {
  if (!place.buffer->isOnHost) return;
  const auto [buffer, offset, bytes] = widened(place, word);
  auto& [first, end] = uploads_.try_emplace(&bufferOf(place), offset, offset).first->second;
  first = std::min(first, offset);
  end = std::max(end, offset + bytes);
}

void WebGpuCommands::noteWrite(const Place& place) {
  if (place.buffer->isOnHost) readBacks_.push_back(place);
}

// One command may not read and write the same buffer, even in different places.
Place WebGpuCommands::copyAside(const Place& place, size_t slot) {
  asides_.resize(std::max(asides_.size(), slot + 1));
  std::unique_ptr<DeviceBuffer>& aside = asides_[slot];
  if (const int64_t held = aside ? aside->bytes : 0; held < paddedSize(place.bytes)) {
    retired_.push_back(std::move(aside));
    aside = device_.allocate(roomToGrow(device_, held, paddedSize(place.bytes)), Memory::Device);
  }
  const Place words = widened(place, word);
  commands_.push_back({Command::Kind::Copy, words, {aside.get(), 0, words.bytes}});
  return {aside.get(), place.offset - words.offset, place.bytes};
}

void WebGpuCommands::copyBetweenBuffers(const Place& from, const Place& to) {
  const int64_t wholeWords = from.offset % word == 0 && to.offset % word == 0 ? from.bytes / word * word : 0;
  if (wholeWords > 0) commands_.push_back({Command::Kind::Copy, from.part(0, wholeWords), to});
  constexpr int64_t bytesPerGroup = 64 * word;
  constexpr int64_t mostBytes = 8 << 20;  // A grid may be only 65,535 workgroups wide.
  for (int64_t done = wholeWords; done < from.bytes; done += mostBytes) {
    const int64_t count = std::min(from.bytes - done, mostBytes);
    const auto bindingOf = [&](const Place& place) {
      const int64_t before = (place.offset + done) % bufferAlignment;
      return place.part(done - before, before + count);
    };
    const std::array places{bindingOf(from), bindingOf(to)};
    addDispatch(device_.byteCopier(), places,
                std::array{places[0].bytes - count, places[1].bytes - count, count},
                {count / bytesPerGroup + 2, 1, 1});
  }
}

void WebGpuCommands::copy(const Place& from, const Place& to) {
  noteRead(from);
  noteWrite(to.part(0, from.bytes));
  copyBetweenBuffers(from.buffer == to.buffer ? copyAside(from, 0) : from, to);
}

void WebGpuCommands::zero(const Place& place) {
  if (place.bytes == 0) return;
  noteWrite(place);
  commands_.push_back({.kind = Command::Kind::Zero, .to = widened(place, word)});
}

// The runtime binds no host memory, since the device does not share it.
void WebGpuCommands::dispatch(const Pipeline& pipeline, std::span<const Place> places,
                              std::span<const int64_t> sizes, const std::vector<int64_t>& grid) {
  const auto results = places.last(static_cast<const WebGpuPipeline&>(pipeline).resultCount);
  const int64_t largest = device_.info().offer.limits.at("maxStorageBufferRange");
  std::vector<Place> bound;
  for (const Place& place : places) {
    checkBindable(place, largest);
    const bool clashes = bound.size() < places.size() - results.size() &&
                         std::ranges::count(results, place.buffer, &Place::buffer) > 0;
    bound.push_back(clashes ? copyAside(place, bound.size()) : place);
  }
  addDispatch(pipeline, bound, sizes, grid);
}

void WebGpuCommands::addDispatch(const Pipeline& pipeline, std::span<const Place> places,
                                 std::span<const int64_t> sizes, const std::vector<int64_t>& grid) {
  std::vector<WGPUBindGroupEntry> entries;
  const auto bind = [&](WGPUBuffer buffer, int64_t offset, int64_t bytes) {
    entries.push_back({.binding = static_cast<uint32_t>(entries.size()),
                       .buffer = buffer,
                       .offset = static_cast<uint64_t>(offset),
                       .size = static_cast<uint64_t>(roundedUp(std::max<int64_t>(bytes, 1), bindingUnit))});
  };
  for (const Place& place : places) bind(handleOf(place), place.offset, place.bytes);
  if (!sizes.empty()) {
    const Place slot = sizeSlots_.take(word * std::ssize(sizes));
    for (size_t i = 0; i < sizes.size(); ++i) storeSize(sizes[i], slot.host() + word * i);
    noteRead(slot);
    bind(handleOf(slot), slot.offset, slot.bytes);
  }
  if (device_.watchesLoops()) bind(device_.loopFlag(), 0, word);

  const auto& own = static_cast<const WebGpuPipeline&>(pipeline);
  const WGPUBindGroupDescriptor group{
      .layout = own.layout.get(), .entryCount = entries.size(), .entries = entries.data()};
  Command command{
      .kind = Command::Kind::Dispatch,
      .pipeline = own.handle.get(),
      .bindings = Owned<WGPUBindGroup>(api().wgpuDeviceCreateBindGroup(device_.handle(), &group))};
  for (size_t axis = 0; axis < command.grid.size(); ++axis)
    command.grid[axis] = static_cast<uint32_t>(std::min<int64_t>(grid[axis], UINT32_MAX));
  commands_.push_back(std::move(command));
}

// Each dispatch holds a bind group, and lavapipe has room for about 65,000.
bool WebGpuCommands::isFull() const { return commands_.size() > 8192; }

void WebGpuCommands::end() {
  arrivalBytes_ = word;
  for (const Place& place : readBacks_) arrivalBytes_ += widened(place, word).bytes;
  if (arrivalBytes_ <= arrivalRoom_) return;
  const int64_t room = roomToGrow(device_, arrivalRoom_, arrivalBytes_);
  arrivals_ = device_.createBuffer(room, true);
  arrivalRoom_ = room;
}

void WebGpuCommands::encodeReadBacks(WGPUCommandEncoder encoder) const {
  api().wgpuCommandEncoderCopyBufferToBuffer(encoder, device_.loopFlag(), 0, arrivals_.get(), 0, word);
  int64_t used = word;
  for (const Place& place : readBacks_) {
    const auto [buffer, offset, bytes] = widened(place, word);
    api().wgpuCommandEncoderCopyBufferToBuffer(encoder, handleOf(place), offset, arrivals_.get(), used,
                                               bytes);
    used += bytes;
  }
}

Owned<WGPUCommandBuffer> WebGpuCommands::encode(size_t& next) const {
  const Api& gpu = api();
  const Owned<WGPUCommandEncoder> encoder(gpu.wgpuDeviceCreateCommandEncoder(device_.handle(), nullptr));
  Owned<WGPUComputePassEncoder> pass;
  const auto endPass = [&] {
    if (pass) gpu.wgpuComputePassEncoderEnd(std::exchange(pass, {}).get());
  };
  for (; next < commands_.size() && commands_[next].kind != Command::Kind::Cut; ++next) {
    const auto& [kind, from, to, pipeline, bindings, grid] = commands_[next];
    if (kind == Command::Kind::Dispatch) {
      if (!pass) pass.reset(gpu.wgpuCommandEncoderBeginComputePass(encoder.get(), nullptr));
      gpu.wgpuComputePassEncoderSetPipeline(pass.get(), pipeline);
      gpu.wgpuComputePassEncoderSetBindGroup(pass.get(), 0, bindings.get(), 0, nullptr);
      gpu.wgpuComputePassEncoderDispatchWorkgroups(pass.get(), grid[0], grid[1], grid[2]);
    } else if (kind == Command::Kind::Copy) {
      endPass();
      gpu.wgpuCommandEncoderCopyBufferToBuffer(encoder.get(), handleOf(from), from.offset, handleOf(to),
                                               to.offset, from.bytes);
    } else {
      endPass();
      gpu.wgpuCommandEncoderClearBuffer(encoder.get(), handleOf(to), to.offset, to.bytes);
    }
  }
  endPass();
  if (next++ == commands_.size()) encodeReadBacks(encoder.get());
  return Owned<WGPUCommandBuffer>(gpu.wgpuCommandEncoderFinish(encoder.get(), nullptr));
}

void WebGpuCommands::submit() {
  std::vector<Owned<WGPUCommandBuffer>> parts;
  for (size_t next = 0; next <= commands_.size();) parts.push_back(encode(next));
  check("record the commands");  // wgpu-native ends the process if it is given commands that have failed.
  for (const auto& [buffer, range] : uploads_) {
    const auto [first, end] = range;
    if (!buffer->writer)
      api().wgpuQueueWriteBuffer(device_.queue(), buffer->handle.get(), first, buffer->mapped + first,
                                 end - first);
  }
  for (const Place& place : readBacks_) bufferOf(place).writer = this;
  start_ = std::chrono::steady_clock::now();
  for (const Owned<WGPUCommandBuffer>& part : parts) {
    WGPUCommandBuffer handle = part.get();
    api().wgpuQueueSubmit(device_.queue(), 1, &handle);
  }
  mapping_ = Mapping::Pending;
  isRunning_ = true;
  startMapping(arrivals_.get(), arrivalBytes_, mapping_);
}

bool WebGpuCommands::isDone() const {
  if (isRunning_) poll(device_.handle(), false);
  if (isRunning_ && mapping_ == Mapping::Mapped) deliver();
  return !isRunning_ || mapping_ != Mapping::Pending;
}

void WebGpuCommands::wait() {
  if (!std::exchange(isRunning_, false)) return;
  while (mapping_ == Mapping::Pending) poll(device_.handle(), true);
  elapsed_ = std::chrono::steady_clock::now() - start_;
  if (mapping_ == Mapping::Mapped) deliver();
  check("run the commands");
  if (mapping_ == Mapping::Failed)
    throw ResourceError("the device was lost; free everything that was made on it, and open it again");
  if (wasCutShort_) throw loopCutShort(llvmpipeRelease(device_.info()));
}

void WebGpuCommands::deliver() const {
  const auto* data =
      static_cast<const char*>(api().wgpuBufferGetConstMappedRange(arrivals_.get(), 0, arrivalBytes_));
  wasCutShort_ = data[0] != 0;
  data += word;
  for (const Place& place : readBacks_) {
    if (bufferOf(place).writer == this) std::memcpy(place.host(), data + place.offset % word, place.bytes);
    data += widened(place, word).bytes;
  }
  for (const Place& place : readBacks_) {
    const Commands* self = this;
    bufferOf(place).writer.compare_exchange_strong(self, nullptr);
  }
  api().wgpuBufferUnmap(arrivals_.get());
  mapping_ = Mapping::Delivered;
}

}  // namespace kiln::runtime::webgpu
