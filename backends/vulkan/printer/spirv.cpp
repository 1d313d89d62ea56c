#include "backends/vulkan/printer/spirv.h"

#include <filesystem>
#include <list>

#include <glslang/build_info.h>
#include <shaderc/shaderc.hpp>

#include "backends/vulkan/printer/shader_cache.h"
#include "kiln/support/error.h"
#include "kiln/support/version.h"

namespace kiln::vulkan {
namespace {

constexpr shaderc_env_version vulkanVersion = shaderc_env_version_vulkan_1_1;
// Drivers optimise again anyway, and it would take five times as long.
constexpr shaderc_optimization_level optimisation = shaderc_optimization_level_zero;

class Includer : public shaderc::CompileOptions::IncluderInterface {
 public:
  shaderc_include_result* GetInclude(const char* requested, shaderc_include_type, const char* requesting,
                                     size_t depth) override {
    constexpr size_t deepest = 64;
    File& file = files_.emplace_back();
    try {
      if (depth > deepest) throw InputError("includes nest over ", deepest, " deep");
      const std::string path = std::filesystem::path(requesting).parent_path() / requested;
      file.text = readShaderFile(path);
      file.path = path;
    } catch (const Error& error) {
      file.text = error.what();  // with no path, the text is the reason
    }
    file.result = {file.path.data(), file.path.size(), file.text.data(), file.text.size(), nullptr};
    return &file.result;
  }
  void ReleaseInclude(shaderc_include_result*) override {}

 private:
  struct File {
    std::string path;
    std::string text;
    shaderc_include_result result;
  };
  std::list<File> files_;
};

Buffer compile(const std::string& text, const std::string& name, shaderc::CompileOptions& options) {
  // One for the process: glslang rebuilds its tables of built-ins whenever the last compiler goes.
  static const shaderc::Compiler compiler;
  options.SetTargetEnvironment(shaderc_target_env_vulkan, vulkanVersion);
  options.SetOptimizationLevel(optimisation);
  const auto result = compiler.CompileGlslToSpv(text, shaderc_compute_shader, name.c_str(), options);
  if (result.GetCompilationStatus() != shaderc_compilation_status_success)
    throw InputError(trim(result.GetErrorMessage()));
  return Buffer(std::string(reinterpret_cast<const char*>(result.cbegin()),
                            reinterpret_cast<const char*>(result.cend())));
}

/// All that a module depends on. shaderc does not tell its version, but glslang does its work.
std::string cacheKey(const std::string& text) {
  return concat("kiln ", version, ", glslang ", GLSLANG_VERSION_MAJOR, '.', GLSLANG_VERSION_MINOR, '.',
                GLSLANG_VERSION_PATCH, GLSLANG_VERSION_FLAVOR, ", Vulkan ", int{vulkanVersion},
                ", optimisation ", int{optimisation}, '\n', text);
}

}  // namespace

Buffer compileShader(const std::string& text, const std::optional<std::string>& cacheFolder) {
  const ShaderCache cache(cacheFolder ? std::filesystem::path(*cacheFolder) : ShaderCache::defaultFolder());
  const std::string key = cacheKey(text);
  if (const std::optional<Buffer> module = cache.find(key)) return *module;
  shaderc::CompileOptions options;
  try {
    const Buffer module = compile(text, "kernel", options);
    cache.store(key, module);
    return module;
  } catch (const Error& error) {
    throw InternalError("its shader does not compile: ", split(error.what(), '\n')[0]);
  }
}

Buffer compileUserShader(const ShaderSource& source, const std::map<std::string, std::string>& macros) {
  shaderc::CompileOptions options;
  for (const auto& [name, value] : macros) options.AddMacroDefinition(name, value);
  options.SetIncluder(std::make_unique<Includer>());
  return compile(source.text, source.label, options);
}

bool isFreeName(const std::string& name) {
  try {
    compileUserShader({"name", concat("#version 460\nint ", name, ";\nvoid main() {}\n")}, {});
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::string readShaderFile(const std::string& path) {
  constexpr std::string_view byteOrderMark = "\xef\xbb\xbf";
  const Buffer file = Buffer::ofFile(path);
  return std::string(file.view().substr(file.view().starts_with(byteOrderMark) ? byteOrderMark.size() : 0));
}

}  // namespace kiln::vulkan
