#include <filesystem>

#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {
namespace {

/// Escapes with backslashes, as pkg-config does.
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
    // An application that only runs bundles must not come to depend on the compiler, hence --as-needed. The
    // compiler exports some templates of the C++ library, so that library must come before it.
    flags.emplace_back(
        "-Wl,--push-state,--as-needed -lkiln_runtime -l:libstdc++.so.6 -lpopart -lkiln -Wl,--pop-state");
    // A package's compiler loads its own C++ library, which may be newer than the one that the linker finds.
    flags.emplace_back("-Wl,--allow-shlib-undefined");
  }
  printLine(join(flags, " "));
  return 0;
}

}  // namespace kiln::tool
