// An entry is named after a hash of its key. It holds a checksum, the whole key and then the module, so
// neither a collision nor damage can give a wrong module. Entries appear by rename, and need no lock.
#include "backends/vulkan/printer/shader_cache.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

#include "kiln/support/text.h"

namespace kiln::vulkan {
namespace {

namespace fs = std::filesystem;

constexpr size_t digestLength = 16;
/// Entries are spread over 256 shards, and the cache is bounded by trimming only the one that has grown.
constexpr size_t shardNameLength = 2;
constexpr size_t mostEntriesInShard = 32;

std::string headingFor(const std::string& key) { return concat(key.size(), '\n', key); }

/// Removes the files that were used longest ago. In time that takes what a killed job left, too.
void trimShard(const fs::path& shard) {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (fs::directory_iterator file(shard, error), end; file != end; file.increment(error))
    files.emplace_back(file->last_write_time(error), file->path());
  std::ranges::sort(files, std::greater());
  for (size_t i = mostEntriesInShard; i < files.size(); ++i) fs::remove(files[i].second, error);
}

}  // namespace

fs::path ShaderCache::defaultFolder() {
  if (const char* chosen = std::getenv("KILN_CACHE_DIR")) return chosen;
  if (const char* caches = std::getenv("XDG_CACHE_HOME"); caches && *caches == '/')
    return fs::path(caches) / "kiln";
  if (const char* home = std::getenv("HOME"); home && *home == '/') return fs::path(home) / ".cache" / "kiln";
  return {};
}

fs::path ShaderCache::pathOf(const std::string& key) const {
  const std::string digest = digestOf(key);
  return folder_ / "spirv" / digest.substr(0, shardNameLength) / digest.substr(shardNameLength);
}

std::optional<Buffer> ShaderCache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = pathOf(key);
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return std::nullopt;
  std::ostringstream entry;
  entry << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string_view checksum = entry.view().substr(0, digestLength);
  const std::string_view content = entry.view().substr(checksum.size());
  const std::string heading = headingFor(key);
  if (!content.starts_with(heading) || checksum != digestOf(content)) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return Buffer(std::string(content.substr(heading.size())));
}

// Not synced to the disk: an entry that a crash cuts short fails its checksum.
void ShaderCache::store(const std::string& key, const Buffer& module) const {
  if (folder_.empty()) return;
  const fs::path path = pathOf(key);
  const fs::path temporary = concat(path.string(), '.', std::random_device()(), ".partial");
  const std::string content = concat(headingFor(key), module.view());
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  std::ofstream file(temporary, std::ios::binary);
  file << digestOf(content) << content;
  file.close();
  if (file) fs::rename(temporary, path, error);
  if (!file || error) fs::remove(temporary, error);
  trimShard(path.parent_path());
}

}  // namespace kiln::vulkan
