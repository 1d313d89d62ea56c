// Ndarrays, fields, functions and streams.
#include "kiln/support/error.h"
#include "lib/expr/size_names.h"
#include "lib/runtime/api/handles.h"
#include "lib/runtime/memory/transfer.h"

using namespace kiln;
using namespace kiln::runtime;

namespace {

const Place& placeForCopy(const kiln_ndarray& ndarray, const void* data, size_t bytes) {
  const Value& value = ndarray.value;
  checkData([&] { return concat("the data for ", value.type, value.shape); }, data, bytes, value.place.bytes);
  return value.usablePlace();
}

std::vector<Operand> operandsOf(const Function& callee, const kiln_argument* arguments, size_t count) {
  if (count > 0 && !arguments) throw UsageError("the arguments are NULL");
  return callee.arrange({arguments, count}, &kiln_ndarray::value);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the C API's names
kiln_function::kiln_function(FunctionPointer pointer) : function(std::move(pointer)) {
  for (size_t position = 0; position < function->signature.size(); ++position) {
    const Parameter& parameter = function->signature[position];
    const std::vector<int64_t>& shape = shapes.emplace_back(declaredShape(parameter.shape));
    parameters.push_back({parameter.name.c_str(), static_cast<int32_t>(parameter.type), shape.size(),
                          shape.data(), static_cast<int32_t>(parameter.passing),
                          parameter.isOptional ? 1 : 0});
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Atom* size = parameter.shape[axis].asAtom();
      if (size && size->kind == Atom::Kind::Size && !size->name.starts_with(lateMark))
        dimensionNames[{position, axis}] = hintOf(size->name);
    }
  }
}

kiln_status kiln_ndarray_create(kiln_device* device, int32_t type, size_t rank, const int64_t* shape,
                                int32_t memory, kiln_ndarray** ndarray) {
  return guarded({device, ndarray}, [&] {
    if (memory != KILN_MEMORY_DEVICE && memory != KILN_MEMORY_HOST)
      throw UsageError(memory, " is not a kiln_memory");
    const ElementType elementType = elementTypeOfCode(type);
    const std::vector<int64_t> dimensions = shapeFrom(rank, shape);
    auto buffer = allocateZeros(*device->device, countBytes(elementType, dimensions),
                                memory == KILN_MEMORY_HOST ? Memory::Host : Memory::Device);
    *ndarray = new kiln_ndarray{ndarrayIn(std::move(buffer), 0, device->device, elementType, dimensions)};
  });
}

void kiln_ndarray_free(kiln_ndarray* ndarray) { release(ndarray); }

kiln_status kiln_ndarray_describe(const kiln_ndarray* ndarray, kiln_tensor* description) {
  return guarded({ndarray, description}, [&] {
    const Value& value = ndarray->value;
    *description = {value.name.c_str(),
                    static_cast<int32_t>(value.type),
                    value.shape.size(),
                    value.shape.data(),
                    nullptr,
                    static_cast<size_t>(value.place.bytes)};
  });
}

kiln_status kiln_ndarray_map(const kiln_ndarray* ndarray, void** data) {
  return guarded({ndarray, data}, [&] {
    if (!ndarray->value.place.buffer->isOnHost)
      throw UsageError("only an ndarray that was created with KILN_MEMORY_HOST can be mapped");
    *data = ndarray->value.place.host();
  });
}

kiln_status kiln_ndarray_write(const kiln_ndarray* ndarray, const void* data, size_t bytes) {
  return guarded({ndarray}, [&] {
    upload(*ndarray->value.device, {placeForCopy(*ndarray, data, bytes)}, {static_cast<const char*>(data)});
  });
}

kiln_status kiln_ndarray_read(const kiln_ndarray* ndarray, void* data, size_t bytes) {
  return guarded({ndarray}, [&] {
    download(*ndarray->value.device, placeForCopy(*ndarray, data, bytes), static_cast<char*>(data));
  });
}

size_t kiln_module_field_count(const kiln_module* module) {
  return module ? module->library.fields.size() : 0;
}

kiln_status kiln_module_field(const kiln_module* module, size_t index, kiln_ndarray** field) {
  return guarded({module, field}, [&] { *field = new kiln_ndarray{itemAt(module->library.fields, index)}; });
}

kiln_status kiln_module_find_field(const kiln_module* module, const char* name, kiln_ndarray** field) {
  return guarded({module, name, field}, [&] { *field = new kiln_ndarray{module->library.field(name)}; });
}

size_t kiln_module_function_count(const kiln_module* module) {
  return module ? module->library.functions.size() : 0;
}

kiln_status kiln_module_function(const kiln_module* module, size_t index, kiln_function** function) {
  return guarded({module, function},
                 [&] { *function = new kiln_function(itemAt(module->library.functions, index)); });
}

kiln_status kiln_module_find_function(const kiln_module* module, const char* name, kiln_function** function) {
  return guarded({module, name, function},
                 [&] { *function = new kiln_function(module->library.function(name)); });
}

void kiln_function_free(kiln_function* function) { release(function); }

const char* kiln_function_dimension_name(const kiln_function* function, size_t position, size_t axis) {
  if (!function) return nullptr;
  const auto found = function->dimensionNames.find({position, axis});
  return found == function->dimensionNames.end() ? nullptr : found->second.c_str();
}

kiln_status kiln_function_signature(const kiln_function* function, kiln_signature* signature) {
  return guarded({function, signature}, [&] {
    const Signature& own = function->function->signature;
    *signature = {own.name.c_str(),      static_cast<int32_t>(own.kind),
                  own.parameters.size(), function->parameters.data(),
                  own.results.size(),    function->parameters.data() + own.parameters.size()};
  });
}

kiln_status kiln_graph_create(kiln_device* device, const char* name, kiln_function** graph) {
  return guarded({device, name, graph}, [&] {
    *graph = new kiln_function(
        std::make_shared<const Function>(Function{device->device, {FunctionKind::Graph, name}}));
  });
}

kiln_status kiln_graph_add(kiln_function* graph, const kiln_function* callee, const kiln_argument* arguments,
                           size_t count, uint32_t repeat) {
  return guarded({graph, callee}, [&] {
    within(*callee->function, [&] {
      std::vector<Operand> operands = operandsOf(*callee->function, arguments, count);
      *graph = kiln_function(graph->function->withCall(callee->function, std::move(operands), repeat));
    });
  });
}

kiln_status kiln_stream_create(kiln_device* device, kiln_stream** stream) {
  return guarded({device, stream}, [&] { *stream = new kiln_stream{Stream(device->device)}; });
}

void kiln_stream_free(kiln_stream* stream) { release(stream); }

kiln_status kiln_stream_launch(kiln_stream* stream, const kiln_function* function,
                               const kiln_argument* arguments, size_t count) {
  return guarded({stream, function}, [&] {
    const FunctionPointer& callee = function->function;
    within(*callee, [&] { stream->stream.launch(callee, operandsOf(*callee, arguments, count)); });
  });
}

kiln_status kiln_stream_submit(kiln_stream* stream) {
  return guarded({stream}, [&] { stream->stream.submit(); });
}

kiln_status kiln_stream_is_done(kiln_stream* stream, int32_t* is_done) {
  return guarded({stream, is_done}, [&] { *is_done = stream->stream.isDone() ? 1 : 0; });
}

kiln_status kiln_stream_wait(kiln_stream* stream) {
  return guarded({stream}, [&] { stream->stream.wait(); });
}

kiln_status kiln_stream_result(kiln_stream* stream, size_t launch, size_t index, kiln_tensor* result) {
  return guarded({stream, result}, [&] { *result = stream->stream.result(launch, index); });
}

kiln_status kiln_stream_reset_state(kiln_stream* stream) {
  return guarded({stream}, [&] { stream->stream.resetStates(); });
}

uint64_t kiln_stream_recording_count(const kiln_stream* stream) {
  return stream ? stream->stream.recordingCount() : 0;
}
// NOLINTEND(readability-identifier-naming)
