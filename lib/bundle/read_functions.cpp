// The runtime checks a graph's calls when it links them. Everything that it uses as an index or an offset is
// checked here.
#include "kiln/support/array.h"
#include "kiln/support/error.h"
#include "lib/bundle/decode.h"

namespace kiln::manifest {
namespace {

void requireInside(int64_t offset, int64_t bytes, int64_t room, const std::string& name) {
  if (offset < 0 || bytes > room || offset > room - bytes)
    throw InputError(quote(name), " lies outside its buffer");
}

std::vector<Parameter> decodeParameters(const Json& list) {
  std::vector<Parameter> parameters;
  for (const Json& json : list) {
    parameters.push_back(
        {json.at("name").get<std::string>(), decodeType(json.at("type")), decodeExprs(json.at("shape")),
         static_cast<Passing>(positionIn(passings, json.at("passing"))), false, json.contains("is_size")});
    Parameter& parameter = parameters.back();
    if (json.contains("offsets")) json.at("offsets").get_to(parameter.offsets);
    if (parameter.passing == Passing::Either ||
        (parameter.isSize && (parameter.passing != Passing::Value || !parameter.shape.empty()))) {
      throw InputError(quote(parameter.name), " has the invalid passing ",
                       quote(json.at("passing").get<std::string>()));
    }
  }
  return parameters;
}

Signature decodeSignature(const Json& json, FunctionKind kind) {
  Signature signature{kind, json.at("name").get<std::string>(), decodeParameters(json.at("parameters")),
                      decodeParameters(json.at("results"))};
  for (Parameter& result : signature.results) result.passing = Passing::Ndarray;
  return signature;
}

void checkOffsets(const Parameter& parameter, int64_t room) {
  if (std::ssize(parameter.offsets) != countElements(evaluate(parameter.shape)))
    throw InputError(quote(parameter.name), " has the wrong number of offsets");
  for (const int64_t offset : parameter.offsets)
    requireInside(offset, byteSize(parameter.type), room, parameter.name);
}

std::vector<TaskBuffer> decodeBuffers(const Json& list, const Kernel& kernel, const Bundle& bundle) {
  std::vector<TaskBuffer> buffers;
  for (const Json& json : list) {
    TaskBuffer buffer{static_cast<TaskBuffer::Kind>(positionIn(bufferKinds, json.at("kind")))};
    if (buffer.kind == TaskBuffer::Kind::Storage)
      buffer.index = indexBelow(json.at("index"), bundle.storageBytes.size(), "storage");
    if (buffer.kind == TaskBuffer::Kind::Parameter) {
      buffer.index = indexBelow(json.at("index"), kernel.signature.parameters.size(), "parameter");
      if (kernel.signature[buffer.index].passing != Passing::Ndarray)
        throw InputError("a task binds the value ", quote(kernel.signature[buffer.index].name),
                         " as a buffer");
    }
    buffers.push_back(buffer);
  }
  return buffers;
}

Task decodeTask(const Json& json, const Kernel& kernel, const Bundle& bundle) {
  Task task{indexBelow(json.at("kernel"), bundle.kernels.size(), "kernel"),
            decodeBuffers(json.at("reads"), kernel, bundle),
            decodeBuffers(json.at("writes"), kernel, bundle)};
  for (size_t axis = 0; axis < task.grid.size(); ++axis)
    task.grid[axis] = decodeExpr(json.at("grid").at(axis));
  const KernelCode& code = bundle.kernels[task.code];
  if (code.access != BufferAccess::Descriptors || 4 * code.sizeCount > kernel.argumentBytes ||
      std::ssize(task.reads) + std::ssize(task.writes) != code.bufferCount) {
    throw InputError("a task of ", quote(kernel.signature.name), " has the wrong operands");
  }
  return task;
}

Kernel decodeKernel(const Json& json, const Bundle& bundle) {
  Kernel kernel{decodeSignature(json, FunctionKind::Kernel), json.at("argument_bytes").get<uint16_t>(),
                json.at("result_bytes").get<uint16_t>()};
  for (const Parameter& parameter : kernel.signature.parameters) {
    if (!parameter.offsets.empty()) checkOffsets(parameter, kernel.argumentBytes);
  }
  for (const Parameter& result : kernel.signature.results) checkOffsets(result, kernel.resultBytes);
  for (const Json& size : json.at("sizes")) {
    const auto offset = size.at("offset").get<int64_t>();
    requireInside(offset, 4, kernel.argumentBytes, kernel.signature.name);
    kernel.sizes[offset] = decodeExpr(size.at("value"));
  }
  for (const Json& task : json.at("tasks")) kernel.tasks.push_back(decodeTask(task, kernel, bundle));
  return kernel;
}

Field decodeField(const Json& json, const Bundle& bundle) {
  Field field{json.at("name").get<std::string>(), decodeType(json.at("type")),
              json.at("shape").get<std::vector<int64_t>>(),
              indexBelow(json.at("storage"), bundle.storageBytes.size(), "storage"),
              json.at("offset").get<int64_t>()};
  if (json.contains("refusal")) json.at("refusal").get_to(field.refusal);
  if (field.refusal.empty()) {
    requireInside(field.offset, countBytes(field.type, field.shape), bundle.storageBytes[field.storage],
                  field.name);
  }
  return field;
}

CallOperand decodeOperand(const Json& json) {
  CallOperand operand{static_cast<CallOperand::Kind>(positionIn(operandKinds, json.at("kind")))};
  if (operand.kind == CallOperand::Kind::Constant) {
    for (const Json& byte : json.at("bytes")) operand.text += static_cast<char>(byte.get<int64_t>());
  } else if (operand.kind != CallOperand::Kind::None) {
    json.at("name").get_to(operand.text);
  }
  return operand;
}

std::vector<GraphCall> decodeCalls(const Json& list, int depth) {
  if (depth > deepestCall) throw InputError("a graph is nested too deeply");
  std::vector<GraphCall> calls;
  for (const Json& json : list) {
    GraphCall& call = calls.emplace_back();
    if (json.contains("callee")) {
      json.at("callee").get_to(call.callee);
      for (const Json& operand : json.at("operands")) call.operands.push_back(decodeOperand(operand));
    } else {
      call.repeat = decodeExpr(json.at("repeat"));
      call.body = decodeCalls(json.at("calls"), depth + 1);
    }
  }
  return calls;
}

}  // namespace

void decodeFunctions(const Json& root, Bundle& bundle) {
  constexpr size_t largestStorage = UINT32_MAX;  // no device binds more
  for (const Json& bytes : root.at("storage_bytes"))
    bundle.storageBytes.push_back(indexBelow(bytes, largestStorage, "room for a storage of"));
  for (const Json& field : root.at("fields")) bundle.fields.push_back(decodeField(field, bundle));
  for (const Json& kernel : root.at("named_kernels"))
    bundle.namedKernels.push_back(decodeKernel(kernel, bundle));
  for (const Json& graph : root.at("graphs")) {
    bundle.graphs.push_back({decodeSignature(graph, FunctionKind::Graph),
                             decodeParameters(graph.at("locals")), decodeCalls(graph.at("calls"), 0)});
  }
}

}  // namespace kiln::manifest
