#include "kiln/codegen/spirv.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <future>
#include <list>
#include <thread>

#include <shaderc/shaderc.hpp>

#include "kiln/support/error.h"

namespace kiln::vulkan {
namespace {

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

// Not optimised: drivers do that again anyway, and it would take five times as long.
Buffer compile(const std::string& text, const std::string& name, shaderc::CompileOptions& options) {
  // One for the process: glslang rebuilds its tables of built-ins whenever the last compiler goes.
  static const shaderc::Compiler compiler;
  options.SetTargetEnvironment(shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_1);
  const auto result = compiler.CompileGlslToSpv(text, shaderc_compute_shader, name.c_str(), options);
  if (result.GetCompilationStatus() != shaderc_compilation_status_success)
    throw InputError(trim(result.GetErrorMessage()));
  return Buffer(std::string(reinterpret_cast<const char*>(result.cbegin()),
                            reinterpret_cast<const char*>(result.cend())));
}

Buffer compileShader(const ShaderSource& source) {
  shaderc::CompileOptions options;
  try {
    return compile(source.text, "kernel", options);
  } catch (const Error& error) {
    throw InternalError("the shader for ", quote(source.label),
                        " does not compile: ", split(error.what(), '\n')[0]);
  }
}

}  // namespace

std::vector<Buffer> compileShaders(const std::vector<ShaderSource>& sources) {
  std::vector<Buffer> modules(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++) modules[i] = compileShader(sources[i]);
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min<size_t>(std::thread::hardware_concurrency(), sources.size()); ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (auto& helper : helpers) helper.get();
  return modules;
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
