// What the runtime asks of the file system. Each system's file here also defines `Buffer::ofFile` and
// `Buffer::evict`. Paths are UTF-8.
#pragma once

#include "kiln/support/output_files.h"

namespace kiln {

/// Writes the file, and its folder if need be. A failure throws ResourceError, and leaves any earlier file.
void replaceFile(const std::string& path, const std::function<void(const ByteSink&)>& produce);

#ifdef _WIN32
std::wstring widePath(const std::string& path);
#endif

}  // namespace kiln
