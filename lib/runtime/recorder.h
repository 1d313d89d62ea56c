#pragma once

#include "lib/runtime/memory/scratch.h"

namespace kiln::runtime {

/// Records, submits and waits for all work on a device: that of contexts, streams and transfers. It puts a
/// barrier before each command that conflicts with an earlier one, and cuts long work into submissions that
/// no watchdog minds. Its destructor waits for the device, so declare it after whatever its commands use.
class Recorder {
 public:
  explicit Recorder(const Device& device);

  /// Waits for the last submission, calls `record` for new commands, and starts them. If `external` is given,
  /// the commands go to that command buffer, and the application submits them.
  void submit(const std::function<void()>& record, void* external = nullptr);
  /// Starts the last commands again. They must have been waited for, and `canReplay` must be true.
  void replay();
  bool canReplay() const { return canReplay_; }
  void forbidReplay() { canReplay_ = false; }
  bool isDone() const { return commands_->isDone(); }
  void wait();

  // The rest may be called only from `record`.
  /// A copy to host memory is a read-back, whose data arrives with the next `wait` or `flush`.
  void copy(const Place& from, const Place& to);
  /// The place must start on a word, and the rest of its last word is zeroed too.
  void zero(const Place& place);
  /// The first `readCount` places are only read. Throws Error if the device cannot bind one.
  void dispatch(const Pipeline& pipeline, std::span<const Place> places, size_t readCount,
                std::span<const int64_t> sizes, const std::vector<int64_t>& grid, int64_t operations = 0);
  /// Runs the commands so far and waits for them. Throws UsageError if they are in the application's buffer.
  void flush();
  /// Flushes a recording that has grown long, which bounds the memory that a long loop takes. If the run may
  /// be cancelled, seconds of work count as long too.
  void flushIfLong(bool mayBeCancelled = false);
  /// Runs the commands of `record` on their own, and returns the milliseconds that the device took.
  double time(const std::function<void()>& record);
  /// Memory that the host fills before each submission of these commands, and where kernels then find it.
  struct Staged {
    Place onHost;
    Place forKernels;
  };
  Staged stage(int64_t bytes);
  /// Keeps something that the commands use alive until the next recording begins.
  void keep(std::shared_ptr<const void> resource) { kept_.push_back(std::move(resource)); }

 private:
  void begin(void* external);
  void order(std::span<const Place> places, size_t readCount, int64_t operations = 0);

  const Device& device_;
  std::vector<std::shared_ptr<const void>> kept_;
  Scratch hostScratch_;
  Scratch deviceScratch_;
  bool canReplay_ = false;
  bool isExternal_ = false;
  size_t size_ = 0;
  double unwaitedWork_ = 0;             ///< since the recording began
  double work_ = 0;                     ///< since the last cut
  std::vector<Place> read_;             ///< since the last barrier
  std::vector<Place> written_;          ///< since the last barrier
  std::unique_ptr<Commands> commands_;  ///< last, so that it waits before anything else is destroyed
};

}  // namespace kiln::runtime
