#pragma once

#include "lib/bundle/bundle.h"

namespace kiln {

/// Adds all of `part` to `whole`, with `prefix` before each name. Metadata that differs from what `whole` has
/// under its key goes under "model/key". Throws InputError if a name is taken.
void merge(Bundle part, const std::string& prefix, Bundle& whole);

/// Throws InputError if two functions, or two fields, have the same name.
void checkNamesDiffer(const Bundle& bundle);

}  // namespace kiln
