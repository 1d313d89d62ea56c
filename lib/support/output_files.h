#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// Takes the next piece of a file.
using ByteSink = std::function<void(std::string_view)>;

/// Files that appear together or not at all. Each is written beside its final name, with no name where the
/// file system can, and renamed by `commit`, so a failure leaves earlier outputs untouched. Failures are
/// ResourceErrors.
class OutputFiles {
 public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  ~OutputFiles();

  /// An output that is a link is written through, unless it leads to a file named here: then it is replaced,
  /// because the file may be a cache's. Without `mayBeReplaced`, an output onto the file is a UsageError.
  void noteInput(const std::string& path, bool mayBeReplaced);

  /// Creates the folder if need be.
  void add(const std::string& path, const std::function<void(const ByteSink&)>& produce);
  void add(const std::string& path, std::string_view bytes);

  /// Returns the paths written.
  std::vector<std::string> commit();

 private:
  struct Input {
    std::string file;  ///< with links followed
    bool mayBeReplaced;
  };
  struct Pending {
    std::string path;
    std::string destination;
    std::string temporary;
    std::shared_ptr<FILE> nameless;  ///< null once it has the name `temporary`
  };

  std::string destinationOf(const std::string& path) const;

  std::vector<Input> inputs_;
  std::vector<Pending> pending_;
};

}  // namespace kiln
