// As if built against the headers of another release.
#include <kiln/ir/transform.h>

namespace {

const bool registered = kiln::Transform::registerTransform(nullptr, kiln::pluginAbiVersion + 1);

}  // namespace
