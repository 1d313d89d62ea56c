#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "kiln/support/buffer.h"
#include "kiln/support/error.h"
#include "lib/support/files/files.h"

namespace kiln {

Buffer Buffer::ofFile(const std::string& path) {
  const auto failure = [&] { return InputError("cannot read ", quote(path), ": ", std::strerror(errno)); };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) throw failure();

  if (!S_ISREG(status.st_mode) || status.st_size == 0) {
    std::string bytes;
    std::array<char, 16384> block{};
    while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
      bytes.append(block.data(), count);
    }
    if (std::ferror(file.get()) != 0) throw failure();
    return Buffer(std::move(bytes));
  }

  const auto size = static_cast<size_t>(status.st_size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
  if (address == MAP_FAILED) throw ResourceError("cannot map ", quote(path), ": ", std::strerror(errno));
  return {std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); }),
          {static_cast<const char*>(address), size},
          true};
}

void Buffer::evict() const {
  if (!isMapped_) return;
  const size_t intoPage = reinterpret_cast<uintptr_t>(data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<char*>(data() - intoPage), size() + intoPage, MADV_DONTNEED);
}

void replaceFile(const std::string& path, const std::function<void(const ByteSink&)>& produce) {
  OutputFiles files;
  files.add(path, produce);
  files.commit();
}

}  // namespace kiln
