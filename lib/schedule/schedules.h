// The kinds of schedule. Each takes any body, and leaves loads and epilogues to the emitter. Each proposes
// its parameters for a kernel, or none if it does not suit.
#pragma once

#include "lib/lower/lowered_kernel.h"
#include "lib/schedule/emit/emitter.h"
#include "lib/schedule/schedule.h"

namespace kiln::codegen {

/// Each invocation computes a small tile of a matmul in registers. On a SIMD target the lanes lie along one
/// axis, so that each operand is either the same in all lanes or one vector load.
Schedules proposeRegisterTiles(const LoweredKernel& kernel, const Target& target);
void emitRegisterTiles(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule);

/// The same for what is no matmul. It can run every kernel that has at most one reduction.
Schedules proposeMaps(const LoweredKernel& kernel, const Target& target);
void emitMap(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule);

/// A workgroup shares the reductions of a row, and then the results that use them.
Schedules proposeRows(const LoweredKernel& kernel, const Target& target);
void emitRows(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule);
/// Has the whole workgroup compute the reductions of one row, and defines them in the emitter.
void defineStatistics(Emitter& emitter, const std::vector<Value>& reductions, const Point& row);

/// A workgroup computes a tile of a matmul, or of a convolution seen as one, through shared memory.
Schedules proposeSharedTiles(const LoweredKernel& kernel, const Target& target);
/// The second form uses cooperative matrices, or for integers the instruction for dot products.
void emitSharedTiles(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule,
                     bool isSecondForm);
/// Whether cooperative matrices, whose operands are float16, lose nothing. Ask before the weights are packed.
bool suitsCooperativeMatrices(const LoweredKernel& kernel, const Target& target);

/// For a matmul with few rows, whose time goes into reading the weights: a workgroup shares the inner
/// dimension.
Schedules proposeMatrixVector(const LoweredKernel& kernel, const Target& target);
Schedule matrixVectorOfSize(int64_t workgroupSize, int64_t rows, int64_t groupColumns);
void emitMatrixVector(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule);

/// A workgroup takes a tile of queries through the keys block by block, with two matmuls for each block.
Schedules proposeAttentionTiles(const LoweredKernel& kernel, const Target& target);
void emitAttentionTiles(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule,
                        bool usesMatrices);
/// Whether its keys, values and results are float16, so that rounding the queries and the weights loses
/// little.
bool attentionSuitsMatrices(const LoweredKernel& kernel, const Target& target);

/// Each query walks the keys once, with a running softmax.
Schedules proposeAttention(const LoweredKernel& kernel, const Target& target);
Schedule attentionForOneQuery(const LoweredKernel& kernel, const Target& target, int64_t workgroupSize);
void emitAttention(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule);

/// Updates the kernel's result in place. Its base must have been copied there.
void emitScatter(Emitter& emitter, const Stage& kernel);

/// An invocation for each element, running a plugin's code.
void emitPluginKernel(Emitter& emitter, const Stage& kernel);

}  // namespace kiln::codegen
