// Pictures and sounds, as tensors for a model's input. Everything here throws InputError.
#pragma once

#include "kiln/support/array.h"
#include "lib/plan/signature.h"

namespace kiln {

/// Whether the file is a PNG or a JPEG.
bool isPicture(const Buffer& file);
/// Gives the picture the input's channels, layout and rank. It is turned upright, but not resized.
Array decodePicture(const Buffer& file, const Parameter& input);

struct Sound {
  Array samples;
  int rate;
};

bool isWave(const Buffer& file);
/// Floats are from -1 to 1. The channels are averaged, unless the input has an axis for them.
Sound readSound(const std::string& path, const Parameter& input);

}  // namespace kiln
