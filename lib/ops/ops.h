#pragma once

namespace kiln {

/// Registers every built-in operator. Later calls do nothing.
void registerBuiltinOps();

}  // namespace kiln
