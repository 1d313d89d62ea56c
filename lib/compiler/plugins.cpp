#include "lib/compiler/plugins.h"

#include <dlfcn.h>

#include <filesystem>
#include <mutex>

#include "kiln/ir/transform.h"
#include "lib/ops/ops.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

std::shared_mutex registries;

std::string whyRefused(size_t earlierRegistrations) {
  if (const Strings problems = takeRegistrationProblems(); !problems.empty())
    return "is refused: " + join(problems, "; ");
  if (countRegistrations() > earlierRegistrations) return "";
  return "registers nothing; register a transform, a pattern or an operator from a static initialiser";
}

void loadPlugin(const std::string& path) {
  // The path is made absolute, because dlopen would look for a bare name on the library path and not here.
  const std::filesystem::path file = std::filesystem::absolute(path);
  if (!std::filesystem::is_regular_file(file))
    throw InputError("the plugin ", quote(path), " does not exist; check --custom_library_so_paths");

  // A library's initialisers run only once, so its verdict is kept for whoever asks for it again.
  static std::map<void*, std::string> refusals;
  static std::mutex loading;
  const std::scoped_lock turn(loading);
  constexpr int flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
  void* library = dlopen(file.c_str(), flags | RTLD_NOLOAD);
  if (!refusals.contains(library)) {
    const std::unique_lock writing(registries);
    const size_t before = countRegistrations();
    library = dlopen(file.c_str(), flags);
    if (!library) {
      throw InputError("the plugin ", quote(path), " cannot be loaded (", dlerror(),
                       "); build it with -shared -fPIC and the flags from `kiln config`");
    }
    refusals[library] = whyRefused(before);
  }
  if (!refusals[library].empty()) throw InternalError("the plugin ", quote(path), ' ', refusals[library]);
}

}  // namespace

void loadPlugins(const Strings& paths) {
  registerBuiltinOps();
  registerBuiltinTransforms();
  for (const std::string& path : paths) loadPlugin(path);
}

std::shared_lock<std::shared_mutex> lockRegistries() {
  loadPlugins({});
  return std::shared_lock(registries);
}

}  // namespace kiln
