#include <filesystem>

#include "lib/verify/runner.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {

int moduleCommand(module::PackageOptions options, const std::string& outputDirectory) {
  options.output = std::filesystem::path(outputDirectory) / options.output;
  options.target = resolveTarget(options.target, 0, logInfo);
  module::package(options, console());
  logInfo("wrote " + options.output);
  return 0;
}

}  // namespace kiln::tool
