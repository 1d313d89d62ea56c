// One function for each file of operators.
#pragma once

namespace kiln::ops {

void registerActivations();
void registerAttention();
void registerConvolutions();
void registerElementwise();
void registerGathers();
void registerGenerators();
void registerMatrixProducts();
void registerNormalisations();
void registerPooling();
void registerReductions();
void registerReshapes();
void registerResize();
void registerSlicing();

}  // namespace kiln::ops
