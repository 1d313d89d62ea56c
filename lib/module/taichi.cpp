#include "lib/module/taichi.h"

#include <algorithm>

#include "kiln/support/array.h"
#include "lib/bundle/json_document.h"
#include "lib/module/taichi_types.h"
#include "lib/module/tasks.h"
#include "lib/support/error_context.h"

namespace kiln::module {
namespace {

using taichi::Json;

enum class TaskKind : uint8_t { Serial, RangeFor };
enum class BufferKind : uint8_t { Root, Temporaries, Arguments, Results, ListGeneration, Ndarray };

/// What Taichi's runtime gives them. They carry values between tasks, and the state of random numbers.
constexpr int64_t temporariesBytes = 1 << 20;
constexpr int64_t mostGroups = 65535;

InputError notWhole(const std::exception& cause) {
  return InputError("it is not a whole Taichi 1.7 module for Vulkan (", cause.what(), ')');
}

int64_t bytesOf(const Field& field) { return countBytes(field.type, field.shape); }

/// The module says only where a field's container starts. That containers are in order of size, and not
/// padded, shows many of the fields that do not simply fill theirs.
std::string whyUnreachable(const Field& field, const std::vector<Field>& fields, int64_t rootBytes) {
  const int64_t end = field.offset + bytesOf(field);
  int64_t next = rootBytes;
  for (const Field& other : fields) {
    if (&other != &field && other.offset == field.offset)
      return concat("it is placed together with ", quote(other.name), ", and the module does not say how");
    if (other.offset > field.offset) next = std::min(next, other.offset);
  }
  const auto isLaterAndSmaller = [&](const Field& other) {
    const bool isAlone = std::ranges::count(fields, other.offset, &Field::offset) == 1;
    return isAlone && other.offset > field.offset && bytesOf(other) < bytesOf(field);
  };
  if (end > next || (end < next && next - end < bytesOf(field)) || field.offset % byteSize(field.type) != 0 ||
      std::ranges::any_of(fields, isLaterAndSmaller)) {
    return "it does not lie in one aligned piece of the root buffer, as a field with the default layout does";
  }
  return "";
}

class Importer {
 public:
  Importer(const FileSource& files, const MessageSink& inform) : files_(files), inform_(inform) {}

  Bundle import() {
    checkVersion();
    const JsonDocument document = parse("metadata.json");
    const Json& metadata = document.root();
    const auto rootBytes = metadata.at("root_buffer_size").get<int64_t>();
    if (rootBytes < 0 || rootBytes > INT32_MAX)
      throw InputError("its fields take ", rootBytes, " bytes, and at most 2 GiB can be bound");
    bundle_.storageBytes = {rootBytes};
    bundle_.needs.limits["maxStorageBufferRange"] = rootBytes;
    for (const Json& field : metadata.at("fields"))
      attempt("field", field.at("field_name"), [&] { addField(field); });
    for (Field& field : bundle_.fields) {
      field.refusal = whyUnreachable(field, bundle_.fields, rootBytes);
      if (!field.refusal.empty())
        inform_(
            concat("only the module's kernels can reach the field ", quote(field.name), ": ", field.refusal));
    }
    for (const Json& kernel : metadata.at("kernels"))
      attempt("kernel", kernel.at("name"), [&] { addKernel(kernel); });
    if (refusals_.empty() && files_("graphs.json")) {
      const JsonDocument graphs = parse("graphs.json");
      for (const Json& graph : graphs.root()) attempt("graph", graph.at("key"), [&] { addGraph(graph); });
    }
    if (!refusals_.empty())
      throw InputError("kiln cannot take all of this Taichi module; leave these out of it:\n  ",
                       join(refusals_, "\n  "));
    return std::move(bundle_);
  }

 private:
  Buffer read(const std::string& name) const {
    if (name.find_first_of("/\\") != std::string::npos)
      throw InputError("the name ", quote(name), " is a path");
    const std::optional<Buffer> file = files_(name);
    if (!file) throw InputError("it has no ", quote(name));
    return *file;
  }

  JsonDocument parse(const std::string& name) const {
    const Buffer file = read(name);
    try {
      return JsonDocument(file.view());
    } catch (const InputError& error) {
      throw notWhole(error.within(name));
    }
  }

  void checkVersion() const {
    const std::optional<Buffer> file = files_("__version__");
    const std::string version(file ? trim(file->view()) : "");
    if (files_("metadata.tcb") || (file && !version.starts_with("1.7.") && !version.starts_with("1.8.")))
      throw InputError("it is from Taichi ", file ? quote(version) : "before 1.7",
                       "; export it again with Taichi 1.7");
    if (!files_("metadata.json"))
      throw InputError(
          "it has no metadata.json, so it is not a Taichi module for Vulkan; export one with ti.vulkan");
  }

  void attempt(const char* kind, const Json& name, const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      refusals_.push_back(concat("the ", kind, ' ', quote(name.get<std::string>()), ": ", error.what()));
    }
  }

  void addField(const Json& json) {
    Field field{json.at("field_name").get<std::string>(), taichi::elementTypeOf(json.at("dtype")),
                json.at("shape").get<std::vector<int64_t>>(), 0,
                json.at("mem_offset_in_parent").get<uint32_t>()};
    if (!json.at("is_scalar").get<bool>()) {
      const auto columns = json.at("element_shape").at(0).get<int64_t>();
      field.shape.push_back(json.at("element_shape").at(1).get<int64_t>());
      if (columns != 1) field.shape.push_back(columns);
    }
    if (field.type == ElementType::Bool) throw InputError("it ", taichi::boolComplaint);
    bytesOf(field);  // throws if the shape is absurd
    bundle_.fields.push_back(std::move(field));
  }

  TaskBuffer bufferFor(const Json& buffer, const taichi::KernelLayout& layout) {
    const auto id = buffer.at("root_id").at(0).get<int64_t>();
    switch (static_cast<BufferKind>(buffer.at("type").get<uint8_t>())) {
      case BufferKind::Root:
        if (id != 0)
          throw InputError("it uses a second tree of fields; declare all fields before the first is used");
        return {TaskBuffer::Kind::Storage, 0};
      case BufferKind::Temporaries:
        bundle_.storageBytes.resize(2, temporariesBytes);
        return {TaskBuffer::Kind::Storage, 1};
      case BufferKind::Arguments: return {TaskBuffer::Kind::Arguments};
      case BufferKind::Results: return {TaskBuffer::Kind::Results};
      case BufferKind::ListGeneration: throw InputError("it loops over a sparse field");
      case BufferKind::Ndarray:
        if (!layout.ndarrays.contains(id))
          throw InputError("it binds its argument ", id, ", which is no ndarray");
        return {TaskBuffer::Kind::Parameter, layout.ndarrays.at(id)};
    }
    throw InputError("it takes an argument pack");
  }

  Task readTask(const Json& json, const taichi::KernelLayout& layout) {
    if (json.at("task_type").get<int64_t>() > static_cast<int64_t>(TaskKind::RangeFor))
      throw InputError("it loops over a sparse field or a mesh");
    if (!json.at("texture_binds").empty()) throw InputError("it uses a texture");
    const std::string file = json.at("name").get<std::string>() + ".spv";
    const Buffer spirv = read(file);
    withContext(quote(file), [&] { vulkan::validateSpirv(spirv); });
    const vulkan::ShaderInterface interface = vulkan::reflect(spirv);
    Task task = addTask(bundle_, "taichi", spirv, interface, [&](const Block& block) {
      for (const Json& bind : json.at("buffer_binds")) {
        if (bind.at("binding") != block.binding) continue;
        const TaskBuffer buffer = bufferFor(bind.at("buffer"), layout);
        if ((buffer.kind == TaskBuffer::Kind::Arguments) == (block.kind == Block::Kind::Uniform))
          return buffer;
      }
      throw InputError("the module does not say what the binding ", block.binding, " of ", quote(file),
                       " is");
    });
    // A loop strides by the whole grid, so a grid that is too large for a device can be cut.
    const int64_t threads = json.at("advisory_total_num_threads").get<int32_t>();
    const int64_t groups = ceilDiv(threads, std::max<int64_t>(interface.workgroupSize[0], 1)).constant();
    task.grid = {std::clamp<int64_t>(groups, 0, mostGroups), 1, 1};
    return task;
  }

  /// Taichi's shaders keep 8-bit and 16-bit types in buffers without declaring that.
  void needStorageOf(const Parameter& parameter, bool isUniform) {
    if (byteSize(parameter.type) >= 4 || parameter.type == ElementType::Bool) return;
    bundle_.needs.features.insert(concat(isUniform ? "uniformAndStorage" : "storage", "Buffer",
                                         8 * byteSize(parameter.type), "BitAccess"));
  }

  void addKernel(const Json& json) {
    const std::string name = canonicalName(json.at("name").get<std::string>());
    taichi::KernelLayout layout = taichi::readLayout(name, json.at("ctx_attribs"));
    for (const Json& task : json.at("tasks_attribs")) layout.kernel.tasks.push_back(readTask(task, layout));
    const Signature& signature = layout.kernel.signature;
    for (size_t i = 0; i < signature.size(); ++i)
      needStorageOf(signature[i], signature[i].passing == Passing::Value);
    for (const Field& field : bundle_.fields) needStorageOf({field.name, field.type}, false);
    // Two graphs that call one kernel may each list it.
    if (!kernelNamed(name)) bundle_.namedKernels.push_back(std::move(layout.kernel));
  }

  const Kernel* kernelNamed(const std::string& name) const {
    const auto found = std::ranges::find(bundle_.namedKernels, name,
                                         [](const Kernel& kernel) { return kernel.signature.name; });
    return found == bundle_.namedKernels.end() ? nullptr : &*found;
  }

  void addGraph(const Json& json) {
    ComputeGraph graph{{FunctionKind::Graph, json.at("key").get<std::string>()}};
    if (kernelNamed(graph.signature.name)) {
      graph.signature.name += ".graph";
      inform_(concat("a graph has the name of a kernel, and becomes ", quote(graph.signature.name)));
    }
    for (const Json& dispatch : json.at("value").at("dispatches")) {
      GraphCall& call =
          graph.calls.emplace_back(GraphCall{canonicalName(dispatch.at("kernel_name").get<std::string>())});
      const Kernel* kernel = kernelNamed(call.callee);
      if (!kernel || kernel->signature.parameters.size() != dispatch.at("symbolic_args").size())
        throw InputError("it calls ", quote(call.callee), ", which is missing or has other parameters");
      for (const Json& argument : dispatch.at("symbolic_args")) {
        const auto name = argument.at("name").get<std::string>();
        graph.signature.passOn(name, kernel->signature, call.operands.size());
        call.operands.push_back({CallOperand::Kind::Variable, name});
      }
      call.operands.resize(kernel->signature.size());
    }
    bundle_.graphs.push_back(std::move(graph));
  }

  const FileSource& files_;
  const MessageSink& inform_;
  Bundle bundle_;
  std::vector<std::string> refusals_;
};

}  // namespace

Bundle importTaichi(const FileSource& files, const MessageSink& inform) {
  try {
    return Importer(files, inform).import();
  } catch (const Json::exception& error) {
    throw notWhole(error);
  }
}

}  // namespace kiln::module
