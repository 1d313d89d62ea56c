#include "kiln/support/output_files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <random>

#include "kiln/support/error.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

ResourceError cannotWrite(const std::string& path, const std::string& reason = std::strerror(errno)) {
  return ResourceError("cannot write ", quote(path), ": ", reason);
}

}  // namespace

OutputFiles::~OutputFiles() {
  for (const Pending& file : pending_) unlink(file.temporary.c_str());
}

void OutputFiles::add(const std::string& path, const std::function<void(const ByteSink&)>& produce) {
  std::error_code error;
  const fs::path destination = fs::weakly_canonical(fs::absolute(path), error);
  if (!error) fs::create_directories(destination.parent_path(), error);
  if (error) throw cannotWrite(path, error.message());
  // Found now, because a rename that fails half-way through `commit` could not be undone.
  if (!destination.has_filename() || (fs::exists(destination) && !fs::is_regular_file(destination))) {
    throw cannotWrite(path, "it is a folder or a device; name a file");
  }
  for (const Pending& file : pending_) {
    if (file.destination == destination) {
      throw UsageError("two outputs would be written to ", quote(path), "; rename one");
    }
  }

  const fs::path temporary = destination.parent_path() / concat(".kiln-", std::random_device()(), ".partial");
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(temporary.c_str(), "wbxe"), std::fclose);
  if (!file) throw cannotWrite(path);
  pending_.push_back({path, destination, temporary});
  produce([&](std::string_view bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size()) throw cannotWrite(path);
  });
  if (std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0) throw cannotWrite(path);
}

void OutputFiles::add(const std::string& path, std::string_view bytes) {
  add(path, [&](const ByteSink& sink) { sink(bytes); });
}

std::vector<std::string> OutputFiles::commit() {
  std::vector<std::string> paths;
  for (const Pending& file : pending_) {
    if (std::rename(file.temporary.c_str(), file.destination.c_str()) != 0) throw cannotWrite(file.path);
    paths.push_back(file.path);
  }
  pending_.clear();
  return paths;
}

}  // namespace kiln
