#include <filesystem>

#include "lib/module/package.h"
#include "lib/verify/runner.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {

int moduleCommand(const ModuleArguments& arguments) {
  const std::string output = std::filesystem::path(arguments.outputDirectory) / arguments.output;
  module::package({arguments.inputs, output, resolveTarget(arguments.target), arguments.plugins}, logInfo);
  logInfo("wrote " + output);
  return 0;
}

}  // namespace kiln::tool
