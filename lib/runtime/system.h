// Everything that the runtime asks of the operating system, apart from files. A port replaces system.cpp.
#pragma once

namespace kiln::runtime {

/// These three return null if they find nothing. A library stays loaded until the process ends.
void* openLibrary(const char* name);
/// Looks in the folder "kiln" beside the runtime's own library, where a build or a package may put a driver.
void* openCompanionLibrary(const char* name);
void* findSymbol(void* library, const char* name);

/// An empty variable counts as not set.
bool isSetInEnvironment(const char* name);

/// A driver's threads do not survive a fork, so a call into it from the child could wait forever. A back end
/// calls the first function when it opens a device, and the second is then true in any forked child.
void noteOpenDevice();
bool isForkedChild();

}  // namespace kiln::runtime
