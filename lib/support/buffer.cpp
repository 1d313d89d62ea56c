#include "kiln/support/buffer.h"

#include "kiln/support/error.h"

namespace kiln {

Buffer::Buffer(std::string bytes) {
  auto owned = std::make_shared<const std::string>(std::move(bytes));
  bytes_ = *owned;
  owner_ = std::move(owned);
}

Buffer Buffer::slice(size_t offset, size_t length) const {
  if (offset > size() || length > size() - offset) {
    throw InputError(length, " bytes are needed at offset ", offset, ", but there are only ", size());
  }
  return {owner_, bytes_.substr(offset, length), isMapped_};
}

}  // namespace kiln
