#include <filesystem>

#include "lib/compiler/options/options.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {

int moduleCommand(const ModuleArguments& arguments) {
  module::PackageOptions options = arguments.options;
  options.output = std::filesystem::path(arguments.outputDirectory) / options.output;
  options.targets = resolveTargets(parseTargets(arguments.targets), 0, logInfo);
  module::package(options, console());
  logInfo("wrote " + options.output);
  return 0;
}

}  // namespace kiln::tool
