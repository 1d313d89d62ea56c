#include <windows.h>

#include "kiln/support/text.h"
#include "lib/runtime/system/system.h"
#include "lib/support/files/files.h"

namespace kiln::runtime {

std::string libraryFileName(const char* name) { return concat(name, ".dll"); }

std::vector<const char*> vulkanLoaderNames() { return {"vulkan-1.dll"}; }

std::string companionPath(const char* name) {
  constexpr size_t longestPath = 1 << 15;
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<LPCWSTR>(&companionPath), &self);
  std::wstring own(longestPath, L'\0');
  own.resize(GetModuleFileNameW(self, own.data(), own.size()));
  std::string path(3 * own.size(), '\0');
  path.resize(WideCharToMultiByte(CP_UTF8, 0, own.data(), static_cast<int>(own.size()), path.data(),
                                  static_cast<int>(path.size()), nullptr, nullptr));
  path = concat(path.substr(0, path.rfind('\\') + 1), "kiln\\", name);
  return GetFileAttributesW(widePath(path).c_str()) == INVALID_FILE_ATTRIBUTES ? "" : path;
}

// The default folders leave out the current one, where anybody may have put a library.
void* openLibrary(const char* name) {
  return LoadLibraryExW(widePath(name).c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

void* findSymbol(void* library, const char* name) {
  return library ? reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name)) : nullptr;
}

void setInEnvironment(const char* name, const char* value) { SetEnvironmentVariableA(name, value); }

// Windows has no fork.
void noteOpenDevice() {}
bool isForkedChild() { return false; }

}  // namespace kiln::runtime
