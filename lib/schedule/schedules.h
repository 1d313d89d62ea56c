// The kinds of schedule. Each is general: it takes any body, and leaves loads and epilogues to the emitter.
// Each proposes its parameters for a kernel, or none if it does not suit.
#pragma once

#include "lib/schedule/emit/emitter.h"
#include "lib/schedule/schedule.h"

namespace kiln::vulkan {

/// Each invocation computes a small tile in registers. On a vector target the lanes of a workgroup lie along
/// one axis, so that operands are either uniform or one vector load.
Schedules proposeRegisterTiles(const Stage& kernel, const Target& target);
void emitRegisterTiles(Emitter& emitter, const Stage& kernel, const Schedule& schedule);

/// The same for what is no matrix product. It can run every kernel that has at most one reduction.
Schedules proposeMaps(const Stage& kernel, const Target& target);
void emitMap(Emitter& emitter, const Stage& kernel, const Schedule& schedule);

/// A workgroup shares the reductions of a row, and then the results that use them.
Schedules proposeRows(const Stage& kernel, const Target& target);
void emitRows(Emitter& emitter, const Stage& kernel, const Schedule& schedule);
/// Whether any other schedule would repeat the reductions for each element.
bool needsRows(const Stage& kernel);

/// A workgroup computes a tile of a matrix product, or of a convolution seen as one, through shared memory.
enum class Multiplier : uint8_t { Scalars, CooperativeMatrices };
Schedules proposeSharedTiles(const Stage& kernel, const Target& target);
void emitSharedTiles(Emitter& emitter, const Stage& kernel, const Schedule& schedule, Multiplier multiplier);
/// Whether cooperative matrices, whose operands are float16, lose nothing. Ask before the weights are packed.
bool suitsCooperativeMatrices(const Stage& kernel, const Target& target);

/// For a product with few rows, whose time goes into reading the weights: a workgroup shares the depth.
Schedules proposeMatrixVector(const Stage& kernel, const Target& target);
Schedule matrixVectorOfSize(int64_t workgroupSize, int64_t rows, int64_t groupColumns);
void emitMatrixVector(Emitter& emitter, const Stage& kernel, const Schedule& schedule);

/// Each query walks the keys once, with a running softmax.
Schedules proposeAttention(const Stage& kernel, const Target& target);
Schedule attentionForOneQuery(const Stage& kernel, const Target& target, int64_t workgroupSize);
void emitAttention(Emitter& emitter, const Stage& kernel, const Schedule& schedule);

/// Updates the kernel's result in place. Its base must have been copied there.
void emitScatter(Emitter& emitter, Buffers& buffers, const Stage& kernel);

/// An invocation for each element, running a plugin's GLSL.
void emitCustomKernel(Shader& shader, Buffers& buffers, const Stage& kernel);

}  // namespace kiln::vulkan
