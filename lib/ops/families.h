// One function for each file of operators.
#pragma once

namespace kiln::ops {

void registerActivations();
void registerAttention();
void registerBitPacking();
void registerBlockFormats();
void registerCasts();
void registerControlFlow();
void registerConvolutions();
void registerDeterminant();
void registerElementwise();
void registerGatedUnits();
void registerGathers();
void registerGenerators();
void registerInterpolation();
void registerLinearAttention();
void registerLogarithms();
void registerMatrixProducts();
void registerNgrams();
void registerNormalisations();
void registerPooling();
void registerQuantisation();
void registerRandom();
void registerRanges();
void registerRecurrent();
void registerReductions();
void registerRegions();
void registerReshapes();
void registerResize();
void registerScatters();
void registerSelection();
void registerSignals();
void registerSuppression();
void registerSlicing();

}  // namespace kiln::ops
