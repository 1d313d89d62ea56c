#include "lib/module/user_kernels.h"

#include <algorithm>
#include <filesystem>

#include "backends/vulkan/printer/spirv.h"
#include "kiln/support/array.h"
#include "lib/module/description.h"
#include "lib/module/preamble.h"
#include "lib/module/tasks.h"
#include "lib/plan/memory_plan.h"
#include "lib/support/error_context.h"

namespace kiln::module {
namespace {

void addFields(const Setting& description, const Target& target, Bundle& bundle) {
  int64_t end = 0;
  for (const auto& [name, setting] : entriesOf(description, "fields")) {
    const Parameter declared = parseDeclaration(name, *setting);
    if (!isIdentifier(name))
      throw errorAt(*setting, "the field ", quote(name), " needs a name that GLSL can use");
    if (!isStatic(declared.shape) || product(declared.shape) == 0 ||
        (declared.passing == Passing::Value && !declared.shape.empty())) {
      throw errorAt(*setting, "the field ", quote(name),
                    " needs a fixed shape that is not empty, like float32[16, 3]");
    }
    // Aligned and padded as an ndarray is, so that it can be passed as one.
    bundle.fields.push_back({name, declared.type, evaluate(declared.shape), 0, end});
    end += paddedSize(countBytes(declared.type, bundle.fields.back().shape));
    if (end > INT32_MAX)
      throw errorAt(*setting, "the fields take over 2 GiB; make ", quote(name), " an ndarray");
  }
  if (end == 0) return;
  bundle.storageBytes.push_back(end);
  bundle.needs.limits["maxStorageBufferRange"] = end;
  target.checkNeeds(bundle.needs);
}

/// Each map of the list stands for every combination of its values.
std::vector<TemplateArguments> instancesOf(const Setting* templates) {
  constexpr size_t mostInstances = 1024;
  if (!templates) return {{}};
  std::vector<TemplateArguments> all;
  for (const Setting& choices : itemsOf(*templates)) {
    if (choices.kind != Setting::Kind::Map)
      throw errorAt(choices, "write templates like {T: [float32, int32], N: 4}");
    std::vector<TemplateArguments> instances{{}};
    for (size_t i = 0; i < choices.keys.size(); ++i) {
      std::vector<TemplateArguments> longer;
      for (const Setting& choice : itemsOf(choices.items[i])) {
        const std::string& value = wordOf(choice);
        const auto isPlain = [](char letter) {
          return isIdentifier({'_', letter}) || std::string_view(".+-").find(letter) != std::string::npos;
        };
        if (!isIdentifier(choices.keys[i]) || !std::ranges::all_of(value, isPlain))
          throw errorAt(choice,
                        "a template's argument is a name, with a number, a type or a name as its value");
        for (const TemplateArguments& instance : instances)
          longer.emplace_back(instance)[choices.keys[i]] =
              value == "True" || value == "False" ? lowerCase(value) : value;
      }
      instances = std::move(longer);
      if (instances.empty() || all.size() + instances.size() > mostInstances)
        throw errorAt(choices, "a template has from 1 to ", mostInstances, " instances");
    }
    all.insert(all.end(), instances.begin(), instances.end());
  }
  if (all.empty()) throw errorAt(*templates, "'templates' lists no instance");
  return all;
}

std::string instanceName(const std::string& name, const TemplateArguments& arguments) {
  Strings settings;
  for (const auto& [key, value] : arguments) settings.push_back(concat(key, '=', value));
  return canonicalName(concat(name, '<', join(settings, ","), '>'));
}

bool hasVersion(const std::string& source) {
  return std::ranges::any_of(split(source, '\n'),
                             [](const std::string& line) { return trim(line).starts_with("#version"); });
}

class KernelCompiler {
 public:
  KernelCompiler(const std::string& name, const Setting& setting, const TemplateArguments& arguments)
      : setting_(setting),
        arguments_(arguments),
        kernel_{{FunctionKind::Kernel, name, parseDeclarations(setting, "parameters", arguments),
                 parseDeclarations(setting, "returns", arguments)}},
        scope_(kernel_.signature, setting),
        preamble_{kernel_.signature, {}, {}, {}, find(setting, "threads") != nullptr} {}

  void addTo(Bundle& bundle, const std::string& descriptionPath, const Target& target) {
    vulkan::ShaderSource source = readSource(descriptionPath);
    isWhole_ = hasVersion(source.text);
    const std::vector<Expr> counts = readCounts();
    for (const std::string& name : scope_.names()) preamble_.sizes[name] = Expr::size(name);
    if (isWhole_ && (find(setting_, "workgroup_size") || !kernel_.signature.results.empty())) {
      throw errorAt(setting_,
                    "a shader with a #version of its own declares its own workgroup size, and has no "
                    "'returns'; give it an ndarray to write to");
    }
    if (!isWhole_) fillPreamble(counts, bundle.fields, source.text);

    const Buffer spirv = compile(std::move(source));
    const vulkan::ShaderInterface interface = vulkan::reflect(spirv);
    target.checkNeeds(interface.needs);
    if (interface.needs.features.contains("bufferDeviceAddress"))
      throw InputError("it uses device addresses, which kiln has no way to give it; use ndarrays");
    for (const Block& block : interface.blocks) {
      if (block.kind != Block::Kind::Storage) placeArguments(block);
      if (block.kind == Block::Kind::Storage && block.binding == preamble_.resultsBinding() && !isWhole_)
        placeResults(block);
    }
    if (!kernel_.signature.results.empty() && kernel_.resultBytes == 0)
      throw errorAt(setting_, "it never sets ", quote(kernel_.signature.results[0].name));
    Task task =
        addTask(bundle, "user", spirv, interface, [&](const Block& block) { return bufferAt(block); });
    task.grid = gridFor(counts, interface.workgroupSize, target);
    kernel_.tasks.push_back(std::move(task));
    for (Parameter& result : kernel_.signature.results) result.passing = Passing::Ndarray;
    bundle.namedKernels.push_back(std::move(kernel_));
  }

 private:
  const Setting& oneOf(const std::string& first, const std::string& second) const {
    if ((find(setting_, first) != nullptr) == (find(setting_, second) != nullptr))
      throw errorAt(setting_, "it needs either ", quote(first), " or ", quote(second));
    return *find(setting_, find(setting_, first) ? first : second);
  }

  vulkan::ShaderSource readSource(const std::string& descriptionPath) const {
    const Setting& given = oneOf("source", "file");
    // The blank lines make the compiler's line numbers the description's.
    if (find(setting_, "source")) return {descriptionPath, std::string(given.line, '\n') + wordOf(given)};
    const std::string path = std::filesystem::path(descriptionPath).parent_path() / wordOf(given);
    return {path, vulkan::readShaderFile(path)};
  }

  std::vector<Expr> readCounts() {
    const Setting& given = oneOf("threads", "groups");
    std::vector<Expr> counts;
    for (const Setting& item : itemsOf(given))
      counts.push_back(scope_.check(parseSize(item, arguments_), item));
    if (counts.empty() || counts.size() > 3) throw errorAt(given, "expected one, two or three sizes");
    return counts;
  }

  void fillPreamble(const std::vector<Expr>& counts, const std::vector<Field>& fields,
                    const std::string& source) {
    for (const Parameter& result : kernel_.signature.results) {
      if (result.passing != Passing::Value)
        throw errorAt(setting_, "it can return values, but not the ndarray ", quote(result.name));
    }
    preamble_.workgroupSize.assign(counts.size(), counts.size() == 1 ? 64 : counts.size() == 2 ? 8 : 4);
    if (const Setting* given = find(setting_, "workgroup_size")) {
      Shape shape;
      for (const Setting& item : itemsOf(*given)) shape.push_back(parseSize(item, arguments_));
      if (shape.size() != counts.size() || !isStatic(shape) || product(shape) == 0)
        throw errorAt(*given, "'workgroup_size' needs ", counts.size(),
                      " fixed sizes above 0, one for each axis");
      preamble_.workgroupSize = evaluate(shape);
    }
    for (size_t axis = 0; preamble_.hasThreads && axis < counts.size(); ++axis)
      preamble_.sizes[Preamble::threadsName(axis)] = counts[axis];
    const Strings taken = preamble_.names();
    for (const std::string& name : taken) {
      if (!isIdentifier(name) || name == "index" || arguments_.contains(name) ||
          std::ranges::count(taken, name) > 1)
        throw errorAt(setting_, "the name ", quote(name),
                      " is used twice, or is not one that GLSL can use; rename it");
    }
    // Declaring a field that is not 32 bits wide would make a kernel need a feature that it does not use.
    std::ranges::copy_if(fields, std::back_inserter(preamble_.fields), [&](const Field& field) {
      const auto isArgument = [&](const auto& entry) { return entry.second == field.name; };
      return std::ranges::count(taken, field.name) == 0 && field.name != "index" &&
             !arguments_.contains(field.name) &&
             (byteSize(field.type) == 4 || source.find(field.name) != std::string::npos ||
              std::ranges::any_of(arguments_, isArgument));
    });
  }

  Buffer compile(vulkan::ShaderSource source) const {
    std::map<std::string, std::string> macros = arguments_;
    for (auto& [name, value] : macros) {
      if (const auto type = scalarTypeNamed(value)) value = glslScalarType(*type);
    }
    if (!isWhole_) source.text = preamble_.around(source.text);
    try {
      return vulkan::compileUserShader(source, macros);
    } catch (const Error& error) {
      // The compiler would point at a line that the user never wrote.
      for (const std::string& name : isWhole_ ? Strings() : preamble_.names()) {
        if (!vulkan::isFreeName(name))
          throw errorAt(setting_, "GLSL reserves the name ", quote(name), "; rename it");
      }
      throw InputError("it does not compile:\n", error.what());
    }
  }

  static void takeOffsets(Parameter& value, const vulkan::ShaderInterface::Member& member) {
    if (member.type != (value.type == ElementType::Bool ? ElementType::Uint32 : value.type) ||
        std::ssize(member.offsets) != product(value.shape)) {
      throw InputError("the shader's ", quote(member.name), " is not of the parameter's type, ", value.type,
                       value.shape);
    }
    value.offsets = member.offsets;
  }

  void placeArguments(const Block& block) {
    if (kernel_.argumentBytes > 0)
      throw InputError("it may take its values from one block of push constants or uniforms, not two");
    constexpr int64_t mostBytes = 16384;  // the least maxUniformBufferRange
    kernel_.argumentBytes = (block.bytes + 15) / 16 * 16;
    if (kernel_.argumentBytes > mostBytes)
      throw InputError("its values take over ", mostBytes, " bytes; use an ndarray");
    std::vector<Parameter>& parameters = kernel_.signature.parameters;
    for (const auto& member : block.members) {
      const auto parameter = std::ranges::find(parameters, member.name, &Parameter::name);
      if (parameter != parameters.end() && parameter->passing == Passing::Value) {
        takeOffsets(*parameter, member);
      } else if (preamble_.sizes.contains(member.name) && member.offsets.size() == 1 &&
                 (member.type == ElementType::Int32 || member.type == ElementType::Uint32)) {
        kernel_.sizes[member.offsets[0]] = preamble_.sizes.at(member.name);
      } else {
        throw InputError(
            "the shader takes ", quote(member.name),
            ", which is neither a value among its parameters nor an int that names one of their dimensions");
      }
    }
  }

  void placeResults(const Block& block) {
    kernel_.resultBytes = (block.bytes + 15) / 16 * 16;
    for (size_t i = 0; i < block.members.size(); ++i)
      takeOffsets(kernel_.signature.results[i], block.members[i]);
  }

  TaskBuffer bufferAt(const Block& block) const {
    if (block.kind == Block::Kind::Uniform) return {TaskBuffer::Kind::Arguments};
    int64_t binding = 0;
    for (int64_t i = 0; i < std::ssize(kernel_.signature.parameters); ++i) {
      if (kernel_.signature[i].passing == Passing::Ndarray && binding++ == block.binding)
        return {TaskBuffer::Kind::Parameter, i};
    }
    if (isWhole_) {
      throw InputError("the shader uses the binding ", block.binding, ", but its ", binding,
                       " ndarray parameters are the bindings from 0 up");
    }
    return {block.binding == preamble_.fieldsBinding() ? TaskBuffer::Kind::Storage
                                                       : TaskBuffer::Kind::Results};
  }

  std::array<Expr, 3> gridFor(const std::vector<Expr>& counts, const std::array<int64_t, 3>& workgroupSize,
                              const Target& target) const {
    std::array<Expr, 3> grid{1, 1, 1};
    for (size_t axis = 0; axis < counts.size(); ++axis)
      grid[axis] = preamble_.hasThreads ? ceilDiv(counts[axis], workgroupSize[axis]) : counts[axis];
    if (isWhole_ || !preamble_.hasThreads || counts.size() > 1) return grid;
    const Expr layers = max(ceilDiv(grid[0], target.mostGroupsPerAxis), 1);
    return {ceilDiv(grid[0], layers), layers, 1};
  }

  const Setting& setting_;
  const TemplateArguments& arguments_;
  Kernel kernel_;
  SizeScope scope_;
  Preamble preamble_;
  bool isWhole_ = false;  ///< the source is a whole shader, and gets no preamble
};

}  // namespace

Bundle compileUserKernels(const Setting& description, const std::string& path, const Target& target) {
  Bundle bundle;
  addFields(description, target, bundle);
  for (const auto& [name, setting] : entriesOf(description, "kernels")) {
    allowKeys(*setting, {"parameters", "returns", "threads", "groups", "workgroup_size", "templates",
                         "source", "file"});
    if (name.find_first_of("<|") != std::string::npos)
      throw errorAt(*setting, "a kernel's name may not hold < or |");
    target.requireGlsl("the GLSL kernel " + quote(name));
    for (const TemplateArguments& arguments : instancesOf(find(*setting, "templates"))) {
      const std::string instance = instanceName(name, arguments);
      withContext("the kernel " + quote(instance),
                  [&] { KernelCompiler(instance, *setting, arguments).addTo(bundle, path, target); });
    }
  }
  return bundle;
}

}  // namespace kiln::module
