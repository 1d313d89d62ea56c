#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// A callback that receives a file's bytes, one piece at a time.
using ByteSink = std::function<void(std::string_view)>;

/// Writes files so that they appear together or not at all. Each goes to a temporary file in its final folder
/// (unnamed, if the file system allows) and is renamed by `commit`, so a failure leaves earlier outputs
/// untouched. Failures throw ResourceError.
class OutputFiles {
 public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  ~OutputFiles();

  /// Protects an input file from being overwritten. An output path that is a symlink is normally followed,
  /// but if it leads to this file the link itself is replaced, because the file may belong to a cache. Unless
  /// `mayBeReplaced` is set, an output that resolves to this file throws UsageError.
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
