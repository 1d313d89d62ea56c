// A schedule decides which invocation computes which elements, and in what order. Each is general: it takes
// any body, and leaves loads and epilogues to the emitter.
#pragma once

#include "kiln/codegen/emitter.h"

namespace kiln::vulkan {

/// Each invocation computes a small tile in registers. On a vector target the lanes of a workgroup lie along
/// one axis, so that operands are either uniform or one vector load. It can run every kernel.
void emitRegisterTiles(Emitter& emitter, Stage& kernel, Program& program);

/// A workgroup shares the reduction of each element.
bool suitsRowReduction(const Stage& kernel, const Target& target);
void emitRowReduction(Emitter& emitter, const Stage& kernel);

/// A workgroup computes a tile of a matrix product, or of a convolution seen as one, through shared memory.
bool suitsSharedTiles(const Stage& kernel, const Target& target);
void emitSharedTiles(Emitter& emitter, Stage& kernel, Program& program);

/// Updates the kernel's result in place. Its base must have been copied there.
void emitScatter(Emitter& emitter, Buffers& buffers, const Stage& kernel);

/// An invocation for each element, running a plugin's GLSL.
void emitCustomKernel(Shader& shader, Buffers& buffers, const Stage& kernel);

}  // namespace kiln::vulkan
