#include "kiln/support/output_files.h"

#include <fcntl.h>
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

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

/// Has the disk start on what has been written, so that little is left to wait for at the end.
void startSaving([[maybe_unused]] FILE* file) {
#ifdef __GLIBC__
  sync_file_range(fileno(file), 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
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
  const File file(std::fopen(temporary.c_str(), "wbxe"), std::fclose);
  if (!file) throw cannotWrite(path);
  pending_.push_back({path, destination, temporary});
  constexpr size_t savingStep = 8 << 20;
  size_t unsaved = 0;
  produce([&](std::string_view bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size()) throw cannotWrite(path);
    unsaved += bytes.size();
    if (unsaved < savingStep) return;
    startSaving(file.get());
    unsaved = 0;
  });
  if (std::fflush(file.get()) != 0) throw cannotWrite(path);
  startSaving(file.get());
}

void OutputFiles::add(const std::string& path, std::string_view bytes) {
  add(path, [&](const ByteSink& sink) { sink(bytes); });
}

std::vector<std::string> OutputFiles::commit() {
  for (const Pending& pending : pending_) {
    const File file(std::fopen(pending.temporary.c_str(), "rbe"), std::fclose);
    if (!file || fsync(fileno(file.get())) != 0) throw cannotWrite(pending.path);
  }
  std::vector<std::string> paths;
  for (const Pending& file : pending_) {
    if (std::rename(file.temporary.c_str(), file.destination.c_str()) != 0) throw cannotWrite(file.path);
    paths.push_back(file.path);
  }
  pending_.clear();
  return paths;
}

}  // namespace kiln
