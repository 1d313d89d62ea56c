#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <random>
#include <set>

#include "kiln/support/error.h"
#include "kiln/support/output_files.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

ResourceError cannotWrite(const std::string& path, const std::string& reason = std::strerror(errno)) {
  return ResourceError("cannot write ", quote(path), ": ", reason);
}

constexpr size_t mostOpenFiles = 64;

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

/// Has the disk start on what has been written, so that little is left to wait for at the end.
void startSaving([[maybe_unused]] FILE* file) {
#ifdef __GLIBC__
  sync_file_range(fileno(file), 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
}

/// A file that vanishes with the process, however that ends. Null if there can be none.
FILE* openNameless([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  const int file =
      access("/proc/self/fd", X_OK) == 0 ? open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
  if (file >= 0) return fdopen(file, "wb");
#endif
  return nullptr;
}

/// While it lives, signals wait, and so do other jobs that rename into the same folders.
class RenamingTurn {
 public:
  explicit RenamingTurn(const std::set<fs::path>& folders) {
    for (const fs::path& folder : folders) {
      const int handle = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
      if (handle < 0) continue;
      handles_.push_back(handle);
      // Not for ever: the script that runs this job may itself hold the folder.
      for (int tries = 0; flock(handle, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && tries < 400;
           ++tries)
        usleep(5000);
    }
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &blocked_);
  }
  RenamingTurn(const RenamingTurn&) = delete;
  RenamingTurn& operator=(const RenamingTurn&) = delete;
  ~RenamingTurn() {
    for (const int handle : handles_) close(handle);
    pthread_sigmask(SIG_SETMASK, &blocked_, nullptr);
  }

 private:
  std::vector<int> handles_;
  sigset_t blocked_{};
};

}  // namespace

OutputFiles::~OutputFiles() {
  for (const Pending& file : pending_) unlink(file.temporary.c_str());
}

void OutputFiles::noteInput(const std::string& path, bool mayBeReplaced) {
  std::error_code ignored;
  inputs_.push_back({fs::canonical(path, ignored), mayBeReplaced});
}

// Faults are found here, because a rename that fails half-way through `commit` could not be undone.
std::string OutputFiles::destinationOf(const std::string& path) const {
  std::error_code error;
  const fs::path given = fs::absolute(path, error);
  fs::path destination = fs::weakly_canonical(given, error);
  for (const Input& input : inputs_) {
    if (error || destination != input.file) continue;
    if (!input.mayBeReplaced)
      throw UsageError("the output ", quote(path),
                       " would replace a file that the input needs; name another");
    destination = fs::canonical(given.parent_path(), error) / given.filename();
  }
  if (!error) fs::create_directories(destination.parent_path(), error);
  if (error) throw cannotWrite(path, error.message());
  if (!destination.has_filename() || (fs::exists(destination) && !fs::is_regular_file(destination))) {
    throw cannotWrite(path, "it is a folder or a device; name a file");
  }
  for (const Pending& file : pending_) {
    if (file.destination == destination) {
      throw UsageError("two outputs would be written to ", quote(path), "; rename one");
    }
  }
  return destination;
}

void OutputFiles::add(const std::string& path, const std::function<void(const ByteSink&)>& produce) {
  const fs::path destination = destinationOf(path);
  const fs::path temporary = destination.parent_path() / concat(".kiln-", std::random_device()(), ".partial");
  FILE* nameless = pending_.size() < mostOpenFiles ? openNameless(destination.parent_path()) : nullptr;
  FILE* opened = nameless ? nameless : std::fopen(temporary.c_str(), "wbxe");
  if (!opened) throw cannotWrite(path);
  const std::shared_ptr<FILE> file(opened, std::fclose);
  pending_.push_back({path, destination, temporary, nameless ? file : nullptr});
  // A file that is replaced keeps its permissions.
  if (struct stat old{}; lstat(destination.c_str(), &old) == 0 && S_ISREG(old.st_mode))
    fchmod(fileno(opened), (old.st_mode & 0777U) | S_IRUSR);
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
  std::set<fs::path> folders;
  for (const Pending& pending : pending_) {
    const File named(pending.nameless ? nullptr : std::fopen(pending.temporary.c_str(), "rbe"), std::fclose);
    FILE* file = pending.nameless ? pending.nameless.get() : named.get();
    if (!file || fsync(fileno(file)) != 0) throw cannotWrite(pending.path);
    folders.insert(fs::path(pending.destination).parent_path());
  }
  const RenamingTurn turn(folders);
  for (Pending& file : pending_) {
    if (!file.nameless) continue;
    const std::string handle = concat("/proc/self/fd/", fileno(file.nameless.get()));
    if (linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, file.temporary.c_str(), AT_SYMLINK_FOLLOW) != 0)
      throw cannotWrite(file.path);
    file.nameless.reset();
  }
  // A rename that frees a large file takes long, so the old ones are held open until all are done.
  std::vector<File> replaced;
  std::vector<std::string> paths;
  for (const Pending& file : pending_) {
    if (replaced.size() < mostOpenFiles)
      replaced.emplace_back(std::fopen(file.destination.c_str(), "rbe"), std::fclose);
    if (std::rename(file.temporary.c_str(), file.destination.c_str()) != 0) throw cannotWrite(file.path);
    paths.push_back(file.path);
  }
  pending_.clear();
  return paths;
}

}  // namespace kiln
