#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// Takes the next piece of a file.
using ByteSink = std::function<void(std::string_view)>;

/// Files that appear together or not at all. Each is written under a temporary name beside its final one and
/// renamed by `commit`, so a failure leaves earlier outputs untouched. Failures are ResourceErrors.
class OutputFiles {
 public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  ~OutputFiles();

  /// Creates the folder if need be.
  void add(const std::string& path, const std::function<void(const ByteSink&)>& produce);
  void add(const std::string& path, std::string_view bytes);

  /// Returns the paths written.
  std::vector<std::string> commit();

 private:
  struct Pending {
    std::string path;
    std::string destination;  ///< `path` with links followed
    std::string temporary;
  };
  std::vector<Pending> pending_;
};

}  // namespace kiln
