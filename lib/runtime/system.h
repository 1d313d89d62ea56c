// Everything that the runtime asks of the operating system, apart from files. A port replaces system.cpp.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace kiln::runtime {

/// These three return null if they find nothing. A library stays loaded until the process ends.
void* openLibrary(const char* name);
/// Looks in the folder "kiln" beside the runtime's own library, where a build or a package may put a driver.
void* openCompanionLibrary(const char* name);
void* findSymbol(void* library, const char* name);

/// An empty variable counts as not set.
bool isSetInEnvironment(const char* name);

/// Calls `start`, and returns the threads that it started, the first first. Each is called `name`, unless it
/// has named itself. Threads that other threads start meanwhile are left out, unless their names begin with
/// `prefix`.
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
