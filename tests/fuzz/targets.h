#pragma once

#include <random>
#include <string>
#include <string_view>

namespace fuzz {

/// What KILN_FUZZ_TARGET says: settings, importer, bundle, taichi or npy.
const std::string& targetName();

/// Returns whether the parser took the bytes. A refusal that blames the input is as good; anything else is
/// thrown, or aborts.
bool runTarget(std::string_view bytes);

/// Changes a model's numbers, types and wiring, which changing its bytes seldom does. False if it is not one.
bool mutateModel(std::string& bytes, std::minstd_rand& random);

}  // namespace fuzz
