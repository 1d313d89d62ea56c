#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <memory>

#include "kiln/support/text.h"
#include "lib/runtime/system/system.h"

namespace kiln::runtime {

static std::atomic<pid_t> processWithDevices = 0;

#ifdef __APPLE__
std::string libraryFileName(const char* name) { return concat("lib", name, ".dylib"); }

// MoltenVK can stand in for a loader. An app carries it among its frameworks, and macOS searches neither the
// Vulkan SDK's folder nor Homebrew's by itself.
std::vector<const char*> vulkanLoaderNames() {
  return {"libvulkan.1.dylib",
          "libMoltenVK.dylib",
          "@executable_path/../Frameworks/libMoltenVK.dylib",
          "/usr/local/lib/libvulkan.1.dylib",
          "/opt/homebrew/lib/libvulkan.1.dylib",
          "/usr/local/lib/libMoltenVK.dylib",
          "/opt/homebrew/lib/libMoltenVK.dylib"};
}
#else
std::string libraryFileName(const char* name) { return concat("lib", name, ".so"); }

// The second is Android's.
std::vector<const char*> vulkanLoaderNames() { return {"libvulkan.so.1", "libvulkan.so"}; }
#endif

std::string companionPath(const char* name) {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&companionPath), &self) == 0) return {};
  const std::string_view path = self.dli_fname;
  const std::string link = concat(path.substr(0, path.rfind('/') + 1), "kiln/", name);
  // Links are resolved, so that a library finds its own dependencies.
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(link.c_str(), nullptr), std::free);
  return resolved ? resolved.get() : "";
}

void* openLibrary(const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

void* findSymbol(void* library, const char* name) { return library ? dlsym(library, name) : nullptr; }

void setInEnvironment(const char* name, const char* value) {
  value ? setenv(name, value, 1) : unsetenv(name);
}

void noteOpenDevice() { processWithDevices = getpid(); }

bool isForkedChild() { return processWithDevices != 0 && processWithDevices != getpid(); }

}  // namespace kiln::runtime
