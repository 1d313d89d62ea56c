// Everything that the runtime asks of the operating system, apart from files. A file whose name ends
// in a system's is built only for that system.
#pragma once

#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

namespace kiln::runtime {

/// Such as "libname.so" or "name.dll".
std::string libraryFileName(const char* name);
/// The names that Vulkan's loader may have, the best first.
std::vector<const char*> vulkanLoaderNames();
/// Looks in the folder "kiln" beside the runtime's own library, where a build or a package may put a driver.
/// Returns an empty path if the file is not there.
std::string companionPath(const char* name);

/// These three return null if they find nothing. A library stays loaded until the process ends.
void* openLibrary(const char* name);
inline void* openCompanionLibrary(const char* name) {
  const std::string path = companionPath(name);
  return path.empty() ? nullptr : openLibrary(path.c_str());
}
void* findSymbol(void* library, const char* name);

/// An empty variable counts as not set.
inline bool isSetInEnvironment(const char* name) {
  const char* value = std::getenv(name);
  return value && *value != '\0';
}
/// A null value removes the variable.
void setInEnvironment(const char* name, const char* value);
/// A user who has named the drivers gets no built-in one.
inline bool areVulkanDriversChosen() {
  return isSetInEnvironment("VK_DRIVER_FILES") || isSetInEnvironment("VK_ICD_FILENAMES");
}
/// It chooses the API under WebGPU, and makes WebGPU's device the first.
inline constexpr const char* webGpuBackendVariable = "KILN_WEBGPU_BACKEND";

/// Calls `start`, and returns the threads that it started, the first first. Each is called `name`, unless it
/// has named itself. Threads that other threads start meanwhile are left out, unless their names begin with
/// `prefix`. Only Linux finds any.
std::vector<int> threadsStartedBy(const std::function<void()>& start, const std::string& name,
                                  const std::string& prefix);
std::string nameOfThread(int thread);
/// Shares the processors that the thread `model` may use out among `threads`, so that no two run on the same
/// one. Does nothing if there are too few.
void keepApart(const std::vector<int>& threads, int model);

/// In seconds. Both are 0 on a system that does not count them.
struct ThreadTimes {
  double running = 0;
  double waiting = 0;  ///< for a processor, while ready to run
};
ThreadTimes timesOf(const std::vector<int>& threads);

/// A driver's threads do not survive a fork, so a call into it from the child could wait forever. A back end
/// calls the first function when it opens a device, and the second is then true in any forked child.
void noteOpenDevice();
bool isForkedChild();

}  // namespace kiln::runtime
