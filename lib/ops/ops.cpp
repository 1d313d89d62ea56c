#include "lib/ops/ops.h"

#include <mutex>

#include "lib/ops/families.h"

namespace kiln {

void registerBuiltinOps() {
  static std::once_flag once;
  std::call_once(once, [] {
    ops::registerActivations();
    ops::registerAttention();
    ops::registerBitPacking();
    ops::registerBlockFormats();
    ops::registerCasts();
    ops::registerControlFlow();
    ops::registerConvolutions();
    ops::registerDeterminant();
    ops::registerElementwise();
    ops::registerGatedUnits();
    ops::registerGathers();
    ops::registerGenerators();
    ops::registerInterpolation();
    ops::registerLinearAttention();
    ops::registerLogarithms();
    ops::registerMatrixProducts();
    ops::registerNgrams();
    ops::registerNormalisations();
    ops::registerPooling();
    ops::registerQuantisation();
    ops::registerRandom();
    ops::registerRanges();
    ops::registerRecurrent();
    ops::registerReductions();
    ops::registerRegions();
    ops::registerReshapes();
    ops::registerResize();
    ops::registerScatters();
    ops::registerSelection();
    ops::registerSignals();
    ops::registerSlicing();
    ops::registerSuppression();
  });
}

}  // namespace kiln
