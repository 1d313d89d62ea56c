#pragma once

#include <span>
#include <unordered_map>

#include "backends/vulkan/device/commands.h"
#include "backends/vulkan/device/device_buffer.h"
#include "backends/vulkan/device/kernels/pipeline.h"

namespace kiln::runtime {

/// Records copies and dispatches, with a barrier wherever one touches memory that an unfinished one does.
class Recorder {
 public:
  explicit Recorder(const Device& device) : device_(device), commands_(device) {}

  /// Waits for the last recording, and discards it. See `Commands::begin`.
  void begin(VkCommandBuffer external = VK_NULL_HANDLE);
  void copy(const Place& from, const Place& to);
  /// The place must start on a word, and the rest of its last word is zeroed too.
  void zero(const Place& place);
  /// The first `readCount` places are only read. Throws Error if the device cannot bind one.
  void dispatch(const Pipeline& pipeline, const std::vector<Place>& places, size_t readCount,
                const std::vector<int64_t>& sizes, const std::vector<int64_t>& grid);
  /// Runs what there is so far and waits for it. Throws UsageError if the commands are the application's.
  void flush();
  /// Flushes a recording that has grown long, which bounds the memory and the descriptors of a long loop.
  void flushIfLong();
  /// Ends the recording, runs it and waits.
  void finish();

  /// Holds what the commands so far use, until the next recording begins.
  void keep(std::shared_ptr<const void> resource) { kept_.push_back(std::move(resource)); }
  /// Says that the commands must not run a second time.
  void forbidReplay() { canReplay_ = false; }
  bool canReplay() const { return canReplay_; }
  Commands& commands() { return commands_; }

 private:
  void restart(VkCommandBuffer external);
  void order(const std::vector<Place>& places, size_t readCount);
  VkDescriptorSet allocateSet(const Pipeline& pipeline);
  VkDescriptorSet describe(const Pipeline& pipeline, std::span<const Place> places);

  const Device& device_;
  std::vector<std::shared_ptr<const void>> kept_;
  bool canReplay_ = false;
  size_t size_ = 0;
  // Since the last barrier:
  std::vector<Place> read_;
  std::vector<Place> written_;
  std::vector<Owned<VkDescriptorPool>> pools_;
  size_t poolsInUse_ = 0;
  size_t descriptorsLeft_ = 0;
  /// By the pipeline and the ranges that they describe, so that the iterations of a loop share theirs.
  std::unordered_map<std::string, VkDescriptorSet> sets_;
  Commands commands_;  ///< last, so that it waits before anything else is destroyed
};

}  // namespace kiln::runtime
