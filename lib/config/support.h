// How far kiln goes with something that a PopRT script may ask for.
#pragma once

#include <cstdint>

namespace kiln {

enum class Support : uint8_t {
  Works,
  Always,    ///< asks for what kiln does anyway, and is accepted in silence
  NoEffect,  ///< would change no result, and is accepted with a notice
  Refused,   ///< would change results or the interface, so it cannot be ignored
};

}  // namespace kiln
