#include "kiln/ops/ops.h"

#include <mutex>

#include "kiln/ops/families.h"

namespace kiln {

void registerBuiltinOps() {
  static std::once_flag once;
  std::call_once(once, [] {
    ops::registerActivations();
    ops::registerAttention();
    ops::registerConvolutions();
    ops::registerElementwise();
    ops::registerGathers();
    ops::registerGenerators();
    ops::registerMatrixProducts();
    ops::registerNormalisations();
    ops::registerPooling();
    ops::registerReductions();
    ops::registerReshapes();
    ops::registerResize();
    ops::registerSlicing();
  });
}

}  // namespace kiln
