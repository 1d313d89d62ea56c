#include <filesystem>

#include "kiln/module/package.h"
#include "kiln/tool/commands.h"
#include "kiln/tool/console.h"
#include "kiln/tool/runner.h"

namespace kiln::tool {

int moduleCommand(const ModuleArguments& arguments) {
  const std::string output = std::filesystem::path(arguments.outputDirectory) / arguments.output;
  module::package({arguments.inputs, output, resolveTarget(arguments.target), arguments.plugins}, logInfo);
  logInfo("wrote " + output);
  return 0;
}

}  // namespace kiln::tool
