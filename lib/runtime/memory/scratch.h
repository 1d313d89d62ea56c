#pragma once

#include "lib/runtime/device.h"

namespace kiln::runtime {

using Blocks = std::vector<std::unique_ptr<DeviceBuffer>>;
int64_t totalBytes(const Blocks& blocks);

/// The size for a buffer that replaces one of `held` bytes. Spare room saves allocating on every run.
int64_t roomToGrow(const Device& device, int64_t held, int64_t needed);

/// Hands out aligned places that all last until the next `reset`.
class Scratch {
 public:
  Scratch(const Device& device, Memory memory) : device_(device), memory_(memory) {}

  /// The device must not be using any of the places.
  void reset();
  Place take(int64_t bytes);
  int64_t deviceBytes() const { return totalBytes(blocks_); }

 private:
  const Device& device_;
  Memory memory_;
  Blocks blocks_;
  int64_t used_ = 0;   ///< bytes taken from the last block
  int64_t asked_ = 0;  ///< bytes taken since the last reset
  int64_t nextBlock_ = 0;
};

}  // namespace kiln::runtime
