#include "lib/runtime/system.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <memory>

#include "kiln/support/text.h"

namespace kiln::runtime {

static std::atomic<pid_t> processWithDevices = 0;

void* openLibrary(const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

void* openCompanionLibrary(const char* name) {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&openCompanionLibrary), &self) == 0) return nullptr;
  const std::string_view path = self.dli_fname;
  const std::string link = concat(path.substr(0, path.rfind('/') + 1), "kiln/", name);
  // Links are resolved first, so that the library finds its own dependencies.
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(link.c_str(), nullptr), std::free);
  return resolved ? openLibrary(resolved.get()) : nullptr;
}

void* findSymbol(void* library, const char* name) { return library ? dlsym(library, name) : nullptr; }

bool isSetInEnvironment(const char* name) {
  const char* value = std::getenv(name);
  return value && *value != '\0';
}

void noteOpenDevice() { processWithDevices = getpid(); }

bool isForkedChild() { return processWithDevices != 0 && processWithDevices != getpid(); }

}  // namespace kiln::runtime
