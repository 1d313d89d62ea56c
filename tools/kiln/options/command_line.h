#pragma once

namespace kiln::tool {

/// Parses the words, runs the command, and turns a failure into a message and an exit code.
int runCommandLine(int count, const char* const* words);

}  // namespace kiln::tool
