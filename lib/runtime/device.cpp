#include "lib/runtime/device.h"

#include <utility>

#include "kiln/support/error.h"
#include "kiln/support/scalar.h"

namespace kiln::runtime {

double safeWorkFor(std::string_view kind) {
  return kind == "cpu" ? HUGE_VAL : kind == "discrete" ? 1e11 : 1e10;
}

void checkBindable(const Place& place, int64_t largestRange) {
  if (place.bytes <= largestRange) return;
  throw ResourceError("it needs a tensor of ", place.bytes, " bytes, and the device binds at most ",
                      largestRange,
                      "; use smaller inputs, or pin their shapes with --input_shape so that it is split");
}

void storeSize(int64_t size, char* destination) {
  if (!std::in_range<int32_t>(size))
    throw InputError("it has the size ", size, ", which does not fit in 32 bits; use smaller inputs");
  storeScalar(ElementType::Int32, destination, 0, Scalar::ofInteger(size));
}

}  // namespace kiln::runtime
