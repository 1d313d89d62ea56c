// Compiled shaders, kept from one conversion to the next in a folder that concurrent jobs may share.
#pragma once

#include <filesystem>
#include <optional>

#include "kiln/support/buffer.h"

namespace kiln::vulkan {

/// The cache only ever saves time: what is missing, damaged or unwritable is a miss and never an error.
class ShaderCache {
 public:
  /// An empty path caches nothing.
  explicit ShaderCache(std::filesystem::path folder = {}) : folder_(std::move(folder)) {}

  /// $KILN_CACHE_DIR, or `kiln` in the user's cache folder. Empty if there is no such place.
  static std::filesystem::path defaultFolder();

  /// `key` is everything that the module depends on.
  std::optional<Buffer> find(const std::string& key) const;
  void store(const std::string& key, const Buffer& module) const;

 private:
  std::filesystem::path pathOf(const std::string& key) const;

  std::filesystem::path folder_;
};

}  // namespace kiln::vulkan
