// The passes over the kernel IR, in the order in which `lower` runs them.
#pragma once

#include "lib/lower/lower.h"

namespace kiln {

/// Gives a small computed stage that loads only constants its data. These are tables that an operator builds
/// for itself, which the graph's constant folding cannot see.
void foldTable(Stage& stage);

/// Makes a long reduction with few results into two, which spreads it over the device and bounds the rounding
/// error of a sum. The new stage comes after `stage` in the program.
void splitReduction(Stage& stage, Program& program);

/// Makes a stage contiguous along the same axis as what it mostly loads, unless it has chosen an axis itself.
void inheritLayout(Stage& stage);

/// Decides which stages are stored, inlines the rest into those, and returns them with producers first.
/// A kernel has at most one reduction, which is evaluated once for each element that it stores.
std::vector<Stage*> fuse(Program& program, const std::vector<const Stage*>& outputs,
                         const BindingLimits& limits);

/// Merges the kernels that reduce each row into the one that uses their results. See `Statistics`.
/// Rows that are not contiguous are merged only in a tensor of at most `mostScattered` elements.
void fuseStatistics(LoweredModel& model, const BindingLimits& limits, double mostScattered = 4096);

/// Merges a matmul, the softmax of it and a second matmul into one kernel. See `Attention`.
void fuseAttention(LoweredModel& model, const BindingLimits& limits);

/// On GPUs, has a small float16 matmul convert its own operand.
void fuseOperandCasts(LoweredModel& model, const Target& target);

/// On GPUs, has an integer matmul load bytes and subtract their zero point itself.
void fuseZeroPoints(LoweredModel& model, const Target& target);

/// Replaces a 3x3 convolution in float32 with one of fewer multiplications, where that is faster.
void applyWinograd(LoweredModel& model, const Target& target);

/// Makes the right operand of each contraction contiguous along its columns: by having its producer store
/// it so if nothing else reads it, and otherwise by a copy.
void alignOperandLayouts(LoweredModel& model);

/// On GPUs, does what `fuseStatistics` does for group norms, and for instance norms whose channels are
/// contiguous. Layouts must be final.
void fuseGroupStatistics(LoweredModel& model, const Target& target);

/// Cuts a deep contraction with few results into pieces that run side by side, and a kernel that adds them.
void splitContractions(LoweredModel& model, const Target& target);
/// A reduction of a dynamic length to a few results would keep only that many workgroups busy, however long
/// it is. This gives it a workgroup for each piece, and a second kernel. Norms and attention must be fused
/// first.
void splitDynamicReductions(LoweredModel& model, const Target& target);

/// On a SIMD target, stores 16-bit floats between kernels in 32 bits, after rounding them all the same.
void widenHalves(LoweredModel& model, const Target& target);

/// Has a scatter update its base where it is, if nothing reads the base afterwards. The `roots` are read.
void scatterInPlace(LoweredModel& model, const std::vector<const Stage*>& roots);

}  // namespace kiln
