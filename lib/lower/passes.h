// The passes over the kernel IR, in the order in which `lower` runs them.
#pragma once

#include "kiln/lower/lower.h"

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

/// Makes the right operand of each contraction contiguous along its columns: by having its producer store
/// it so if nothing else reads it, and otherwise by a copy.
void alignOperandLayouts(LoweredModel& model);

}  // namespace kiln
