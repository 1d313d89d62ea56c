#pragma once

#include "lib/shader/builder.h"

namespace kiln::shader {

/// Eight floats as float16, in four words. If they were loaded from adjacent float16 elements, this is one
/// load with no conversion.
Id packHalves(Builder& b, const Ids& values);

}  // namespace kiln::shader
