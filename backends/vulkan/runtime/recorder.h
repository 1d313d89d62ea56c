#pragma once

#include "kiln/runtime/module.h"

namespace kiln::runtime {

/// Records copies and dispatches, with a barrier wherever one touches memory that an unfinished one does.
class Recorder {
 public:
  explicit Recorder(const Device& device) : device_(device), commands_(device) {}

  /// Discards what was recorded.
  void begin();
  void copy(const Place& from, const Place& to);
  void zero(const Place& place);
  /// The first `readCount` places are only read. Throws ResourceError if the device cannot bind one.
  void dispatch(const Pipeline& pipeline, const std::vector<Place>& places, size_t readCount,
                const std::vector<int64_t>& sizes, const std::vector<int64_t>& grid);
  /// Ends the recording, runs it and waits.
  void submit();
  void replay() const { commands_.runAndWait(); }
  /// How many commands there are.
  size_t size() const { return size_; }
  VkCommandBuffer handle() const { return commands_.handle(); }

 private:
  void order(const std::vector<Place>& places, size_t readCount);
  VkDescriptorSet describe(const Pipeline& pipeline, const std::vector<Place>& places);

  const Device& device_;
  Commands commands_;
  size_t size_ = 0;
  // Since the last barrier:
  std::vector<Place> read_;
  std::vector<Place> written_;
  std::vector<Owned<VkDescriptorPool>> pools_;
  size_t poolsInUse_ = 0;
  size_t descriptorsLeft_ = 0;
};

}  // namespace kiln::runtime
