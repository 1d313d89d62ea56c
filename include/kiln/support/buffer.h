#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace kiln {

/// Immutable bytes. Copies and slices share them, so a weight is held once however many passes see it.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::string bytes);

  /// Maps a file, or reads it if it is a pipe. Throws InputError naming the path.
  static Buffer ofFile(const std::string& path);

  /// The bytes must outlive the buffer and all its copies.
  static Buffer borrowing(std::string_view bytes) { return {nullptr, bytes}; }

  const char* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::string_view view() const { return bytes_; }

  /// Throws InputError if the range is not inside.
  Buffer slice(size_t offset, size_t length) const;

  /// Gives the pages of a mapped file back to the system, which reads them again if they are needed.
  void evict() const;

 private:
  Buffer(std::shared_ptr<const void> owner, std::string_view bytes, bool isMapped = false)
      : owner_(std::move(owner)), bytes_(bytes), isMapped_(isMapped) {}

  std::shared_ptr<const void> owner_;
  std::string_view bytes_ = "";  // NOLINT(readability-redundant-string-init): memcpy must never get null
  bool isMapped_ = false;
};

}  // namespace kiln
