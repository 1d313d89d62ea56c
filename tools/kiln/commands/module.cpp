#include <filesystem>

#include "lib/module/package.h"
#include "lib/verify/runner.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {

int moduleCommand(const ModuleArguments& arguments) {
  const std::string output = std::filesystem::path(arguments.outputDirectory) / arguments.output;
  const std::string target = resolveTarget(arguments.target, 0, logInfo);
  module::package({arguments.inputs, output, target, arguments.plugins}, console());
  logInfo("wrote " + output);
  return 0;
}

}  // namespace kiln::tool
