#include <filesystem>

#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {
namespace {

/// With backslashes, as pkg-config does it.
std::string escapeForShell(const std::string& path) {
  std::string escaped;
  for (const char letter : path) {
    if (std::string_view(" \t\"'\\$&;()<>|*?#`").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

}  // namespace

// The build folder and a package both have bin, include and lib side by side.
int configCommand(bool compileFlags, bool linkFlags) {
  const std::string root =
      escapeForShell(std::filesystem::canonical("/proc/self/exe").parent_path().parent_path());
  Words flags;
  if (compileFlags || !linkFlags) flags.push_back(concat("-I", root, "/include"));
  if (linkFlags || !compileFlags) {
    flags.push_back(concat("-L", root, "/lib -Wl,-rpath,", root, "/lib"));
    // Only as needed: an application must not come to depend on the compiler. That exports some of the C++
    // library's templates, so the library itself comes first.
    flags.emplace_back(
        "-Wl,--push-state,--as-needed -lkiln_runtime -l:libstdc++.so.6 -lpopart -lkiln -Wl,--pop-state");
  }
  printLine(join(flags, " "));
  return 0;
}

}  // namespace kiln::tool
