#include "lib/bundle/spirv_deltas.h"

#include <cstdint>
#include <cstring>
#include <unordered_map>

namespace kiln {
namespace {

uint32_t wordAt(const char* bytes, size_t index) {
  uint32_t word = 0;
  std::memcpy(&word, bytes + 4 * index, 4);
  return word;
}

Buffer convert(const Buffer& given, bool isUndoing) {
  constexpr size_t headerWords = 5;
  std::string result(given.view());
  const char* spirv = isUndoing ? result.data() : given.data();
  std::unordered_map<uint32_t, size_t> lastStarts;  // by an instruction's first word, which stays as it is
  for (size_t start = headerWords, length = 0; start < given.size() / 4; start += length) {
    const uint32_t first = wordAt(spirv, start);
    length = first >> 16U;
    if (length == 0 || start + length > given.size() / 4) break;
    size_t& last = lastStarts[first];
    for (size_t i = 1; i < length && last != 0; ++i) {
      const uint32_t before = wordAt(spirv, last + i);
      const uint32_t word = wordAt(given.data(), start + i) + (isUndoing ? before : -before);
      std::memcpy(&result[4 * (start + i)], &word, 4);
    }
    last = start;
  }
  return Buffer(std::move(result));
}

}  // namespace

Buffer toDeltas(const Buffer& spirv) { return convert(spirv, false); }
Buffer fromDeltas(const Buffer& deltas) { return convert(deltas, true); }

}  // namespace kiln
