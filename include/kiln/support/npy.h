// NumPy's .npy files.
#pragma once

#include "kiln/support/array.h"

namespace kiln {

bool isNpy(const Buffer& file);
/// Takes either byte order, and C or Fortran order. Throws InputError.
Array decodeNpy(const Buffer& file);
std::string encodeNpy(const Array& array);

}  // namespace kiln
