#include "kiln/codegen/spirv.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include <shaderc/shaderc.hpp>

#include "kiln/support/error.h"
#include "kiln/support/scalar.h"

namespace kiln::vulkan {
namespace {

// Not optimised: drivers do that again anyway, and it would take five times as long.
Buffer compileShader(const shaderc::Compiler& compiler, const ShaderSource& source) {
  shaderc::CompileOptions options;
  options.SetTargetEnvironment(shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_1);
  const auto result = compiler.CompileGlslToSpv(source.text, shaderc_compute_shader, "kernel", options);
  if (result.GetCompilationStatus() != shaderc_compilation_status_success) {
    throw InternalError("the shader for ", quote(source.label),
                        " does not compile: ", split(result.GetErrorMessage(), '\n')[0]);
  }
  return Buffer(std::string(reinterpret_cast<const char*>(result.cbegin()),
                            reinterpret_cast<const char*>(result.cend())));
}

}  // namespace

std::vector<Buffer> compileShaders(const std::vector<ShaderSource>& sources) {
  // One for the process: glslang rebuilds its tables of built-ins whenever the last compiler goes.
  static const shaderc::Compiler compiler;
  std::vector<Buffer> modules(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++) modules[i] = compileShader(compiler, sources[i]);
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min<size_t>(std::thread::hardware_concurrency(), sources.size()); ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (auto& helper : helpers) helper.get();
  return modules;
}

std::set<std::string> featuresNeeded(const Buffer& spirv) {
  constexpr int64_t firstInstruction = 5;
  constexpr int64_t capabilityInstruction = 2 * 65536 + 17;  // two words long, opcode 17
  constexpr int64_t shaderCapability = 1;
  static const std::map<int64_t, const char*> features{{9, "shaderFloat16"},
                                                       {10, "shaderFloat64"},
                                                       {11, "shaderInt64"},
                                                       {22, "shaderInt16"},
                                                       {39, "shaderInt8"},
                                                       {61, "subgroupBasic"},
                                                       {65, "subgroupShuffle"},
                                                       {4433, "storageBuffer16BitAccess"},
                                                       {4448, "storageBuffer8BitAccess"},
                                                       {5347, "bufferDeviceAddress"}};
  const auto word = [&](int64_t index) {
    return loadScalar(ElementType::Uint32, spirv.data(), index).integer();
  };
  std::set<std::string> needed;
  for (int64_t i = firstInstruction; word(i) == capabilityInstruction; i += 2) {
    if (word(i + 1) == shaderCapability) continue;
    if (!features.contains(word(i + 1)))
      throw InternalError("a shader needs the unexpected capability ", word(i + 1));
    needed.insert(features.at(word(i + 1)));
  }
  return needed;
}

}  // namespace kiln::vulkan
