#include "lib/runtime/recorder.h"

#include <algorithm>
#include <utility>

#include "kiln/support/error.h"

namespace kiln::runtime {

void Recorder::submit(const std::function<void()>& record, void* external) {
  try {
    commands_->wait();
    begin(external);
    kept_.clear();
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
  work_ = 0;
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

void Recorder::flushIfLong() {
  constexpr size_t mostCommands = 1 << 18;
  if ((size_ > mostCommands || commands_->isFull()) && !isExternal_) flush();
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
