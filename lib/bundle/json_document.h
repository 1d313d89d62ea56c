#pragma once

#include <nlohmann/json.hpp>

namespace kiln {

/// Parsed JSON that can be destroyed when memory has run out. A plain nlohmann::json allocates in its
/// destructor, and so ends the process. Numbers that are not integers become null: none of kiln's formats has
/// any, and reading one as an integer could be undefined.
class JsonDocument {
 public:
  /// Throws InputError, also if it is nested too deeply to be walked by recursion.
  explicit JsonDocument(std::string_view text);
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;
  ~JsonDocument();  // NOLINT(bugprone-exception-escape): it allocates nothing

  /// Do not copy its lists or objects.
  const nlohmann::json& root() const { return root_; }

 private:
  JsonDocument() = default;

  nlohmann::json root_;
};

}  // namespace kiln
