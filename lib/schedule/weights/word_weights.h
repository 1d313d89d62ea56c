// Low-precision weights, read as parts of 32-bit words. That needs no feature of the device.
#pragma once

#include "kiln/kernel/program.h"

namespace kiln::codegen {

/// How many bits of a word an element takes. One of 6 bits takes 8, so that none spans two words.
int bitsInWord(ElementType type);
/// A constant's elements, packed into words from the low bits up.
const Stage& asWords(const Stage& weight, Program& program);
/// The element of `weight` at `position`, from the result of `asWords`.
Value loadFromWords(const Stage& words, const Stage& weight, const Indices& position);

/// Has the kernel read from words each weight whose elements would otherwise waste part of a byte.
void packSubByteWeights(Stage& kernel, Program& program);

}  // namespace kiln::codegen
