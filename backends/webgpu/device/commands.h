#pragma once

#include <chrono>

#include "backends/webgpu/device/device.h"
#include "lib/runtime/memory/scratch.h"

namespace kiln::runtime::webgpu {

/// WebGPU's command buffers can be submitted only once. So the commands are kept as a list, with their bind
/// groups, and each submission encodes that again. WebGPU orders them by itself.
class WebGpuCommands : public Commands {
 public:
  /// The room for one dispatch's sizes, which is the alignment of a uniform buffer's binding.
  static constexpr int64_t sizeSlotBytes = 256;

  explicit WebGpuCommands(const WebGpuDevice& device) : device_(device), sizeSlots_(device, Memory::Host) {}
  ~WebGpuCommands() override;

  void begin(void* external) override;
  void barrier() override {}
  void copy(const Place& from, const Place& to) override;
  void zero(const Place& place) override;
  void dispatch(const Pipeline& pipeline, std::span<const Place> places, std::span<const int64_t> sizes,
                const std::vector<int64_t>& grid) override;
  void cut() override { commands_.push_back({Command::Kind::Cut}); }
  void end() override;

  void submit() override;
  bool isDone() const override;
  void wait() override;

  bool isFull() const override;
  /// Browsers blur a device's timestamps, so this is the host's time from the submission to its end.
  double elapsedMilliseconds() const override { return elapsed_.count(); }

 private:
  struct Command {
    enum class Kind : uint8_t { Copy, Zero, Dispatch, Cut };
    Kind kind;
    Place from{};
    Place to{};
    WGPUComputePipeline pipeline = nullptr;
    Owned<WGPUBindGroup> bindings{};
    std::array<uint32_t, 3> grid{};
  };

  void noteRead(const Place& place);
  void noteWrite(const Place& place);
  Place copyAside(const Place& place, size_t slot);
  void copyBetweenBuffers(const Place& from, const Place& to);
  void addDispatch(const Pipeline& pipeline, std::span<const Place> places, std::span<const int64_t> sizes,
                   const std::vector<int64_t>& grid);
  /// Encodes the commands from `next` to the next cut, and moves `next` past that.
  Owned<WGPUCommandBuffer> encode(size_t& next) const;
  void encodeReadBacks(WGPUCommandEncoder encoder) const;
  /// Copies what has arrived to the host's memory.
  void deliver() const;

  const WebGpuDevice& device_;
  std::vector<Command> commands_;
  Scratch sizeSlots_;
  Blocks asides_;   ///< by slot
  Blocks retired_;  ///< asides that the recording uses, but has outgrown
  std::map<const WebGpuBuffer*, std::pair<int64_t, int64_t>> uploads_;  ///< the first byte and the end
  std::vector<Place> readBacks_;
  /// Receives the loop flag and then each of `readBacks_`. A submission is done when this is mapped.
  Owned<WGPUBuffer> arrivals_;
  int64_t arrivalRoom_ = 0;
  int64_t arrivalBytes_ = 0;
  mutable std::atomic<Mapping> mapping_ = Mapping::Pending;
  mutable bool wasCutShort_ = false;
  bool isRunning_ = false;
  std::chrono::steady_clock::time_point start_;
  std::chrono::duration<double, std::milli> elapsed_{};
};

}  // namespace kiln::runtime::webgpu
