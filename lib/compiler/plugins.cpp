#include "lib/compiler/plugins.h"

#include <dlfcn.h>

#include <filesystem>
#include <set>

#include "kiln/ir/transform.h"
#include "lib/ops/ops.h"
#include "transforms/transforms.h"

namespace kiln {

namespace {

void loadPlugin(const std::string& path) {
  // Absolute, because dlopen would look for a bare name on the library path and not here.
  const std::filesystem::path file = std::filesystem::absolute(path);
  if (!std::filesystem::is_regular_file(file))
    throw InputError("the plugin ", quote(path), " does not exist; check --custom_library_so_paths");

  static std::set<void*> loaded;
  const size_t before = countRegistrations();
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!library) {
    throw InputError("the plugin ", quote(path), " cannot be loaded (", dlerror(),
                     "); build it with -shared -fPIC and the flags from `kiln config`");
  }
  if (!loaded.insert(library).second) return;
  if (const Strings problems = takeRegistrationProblems(); !problems.empty()) {
    throw InternalError("the plugin ", quote(path), " is refused: ", join(problems, "; "));
  }
  if (countRegistrations() == before) {
    throw InternalError(
        "the plugin ", quote(path),
        " registers nothing; register a transform, a pattern or an operator from a static initialiser");
  }
}

}  // namespace

void loadPlugins(const Strings& paths) {
  registerBuiltinOps();
  registerBuiltinTransforms();
  for (const std::string& path : paths) loadPlugin(path);
}

}  // namespace kiln
