#include "lib/runtime/recorder.h"

#include <algorithm>
#include <utility>

#include "kiln/support/error.h"

namespace kiln::runtime {

Recorder::Recorder(const Device& device)
    : device_(device),
      hostScratch_(device, Memory::Host),
      deviceScratch_(device, Memory::Device),
      commands_(device.createCommands()) {}

void Recorder::submit(const std::function<void()>& record, void* external) {
  try {
    commands_->wait();
    begin(external);
    kept_.clear();
    hostScratch_.reset();
    deviceScratch_.reset();
    canReplay_ = device_.info().canReplay && !external;
    record();
    commands_->end();
    if (!external) commands_->submit();
  } catch (...) {
    forbidReplay();
    throw;
  }
}

// In these two, a failure leaves replay forbidden.
void Recorder::replay() {
  canReplay_ = false;
  commands_->submit();
  canReplay_ = true;
}

void Recorder::wait() {
  const bool couldReplay = std::exchange(canReplay_, false);
  commands_->wait();
  canReplay_ = couldReplay;
}

void Recorder::begin(void* external) {
  commands_->begin(external);
  isExternal_ = external != nullptr;
  read_.clear();
  written_.clear();
  size_ = 0;
  unwaitedWork_ = work_ = 0;
}

void Recorder::flush() {
  if (isExternal_) {
    throw UsageError(
        "it must wait for a data-dependent dimension or condition, which the application's command buffer "
        "cannot do; use kiln_stream_submit");
  }
  forbidReplay();
  commands_->end();
  commands_->submit();
  commands_->wait();
  begin(nullptr);
}

void Recorder::flushIfLong(bool mayBeCancelled) {
  constexpr size_t mostCommands = 1 << 18;
  constexpr double slowestDeviceWork = 1e10;  // for a device that has no watchdog
  const double cut = device_.info().workPerSubmission;
  const bool isSlow = mayBeCancelled && unwaitedWork_ > 16 * (std::isinf(cut) ? slowestDeviceWork : cut);
  if ((size_ > mostCommands || commands_->isFull() || isSlow) && !isExternal_) flush();
}

Recorder::Staged Recorder::stage(int64_t bytes) {
  const Place onHost = hostScratch_.take(bytes);
  if (device_.info().sharesHostMemory) return {onHost, onHost};
  const Place onDevice = deviceScratch_.take(bytes);
  copy(onHost, onDevice);
  return {onHost, onDevice};
}

double Recorder::time(const std::function<void()>& record) {
  flush();
  commands_->timestamp(0);
  record();
  commands_->timestamp(1);
  flush();
  return commands_->elapsedMilliseconds();
}

void Recorder::order(std::span<const Place> places, size_t readCount, int64_t operations) {
  constexpr double operationsPerByte = 8;
  auto work = static_cast<double>(operations);
  for (const Place& place : places) work += operationsPerByte * static_cast<double>(place.bytes);
  if (work_ > 0 && work_ + work > device_.info().workPerSubmission && !isExternal_) {
    commands_->cut();
    work_ = 0;
  }
  work_ += work;
  unwaitedWork_ += work;

  constexpr size_t mostUnordered = 1024;  // a barrier costs less than searching longer lists
  bool hazard = read_.size() + written_.size() > mostUnordered;
  for (size_t i = 0; i < places.size() && !hazard; ++i) {
    const auto overlaps = [&](const Place& other) { return places[i].overlaps(other); };
    hazard =
        std::ranges::any_of(written_, overlaps) || (i >= readCount && std::ranges::any_of(read_, overlaps));
  }
  if (hazard) {
    commands_->barrier();
    read_.clear();
    written_.clear();
  }
  for (size_t i = 0; i < places.size(); ++i) (i < readCount ? read_ : written_).push_back(places[i]);
  ++size_;
}

void Recorder::copy(const Place& from, const Place& to) {
  if (from.bytes == 0) return;
  order(std::array{from, to}, 1);
  to.buffer->isOnHost ? commands_->readBack(from, to) : commands_->copy(from, to);
}

void Recorder::zero(const Place& place) {
  order({&place, 1}, 0);
  commands_->zero(place);
}

void Recorder::dispatch(const Pipeline& pipeline, std::span<const Place> places, size_t readCount,
                        std::span<const int64_t> sizes, const std::vector<int64_t>& grid,
                        int64_t operations) {
  if (std::ranges::min(grid) <= 0) return;
  order(places, readCount, operations);
  commands_->dispatch(pipeline, places, sizes, grid);
}

}  // namespace kiln::runtime
