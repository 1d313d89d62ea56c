#include <algorithm>
#include <cstdint>

#include "targets.h"

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::runTarget({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  std::string bytes(data, data + size);
  if (fuzz::targetName() != "importer" || random() % 4 == 0 || !fuzz::mutateModel(bytes, random) ||
      bytes.size() > room)
    return LLVMFuzzerMutate(data, size, room);
  std::ranges::copy(bytes, data);
  return bytes.size();
}
// NOLINTEND(readability-identifier-naming)
