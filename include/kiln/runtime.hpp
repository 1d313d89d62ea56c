// <kiln/runtime.h> in C++17: handles free themselves, and a failure throws kiln::aot::Error. That header
// documents each call. `get()` gives the C handle, for <kiln/runtime_vulkan.h>.
#pragma once

#include <cstring>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <kiln/runtime.h>

namespace kiln::aot {

class Error : public std::runtime_error {
 public:
  Error(kiln_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  kiln_status status() const { return status_; }

 private:
  kiln_status status_;
};

inline void check(kiln_status status) {
  if (status != KILN_OK) throw Error(status, kiln_last_error());
}

template <typename Element>
constexpr kiln_type typeOf() {
  static_assert(std::is_arithmetic_v<Element> && sizeof(Element) <= 8, "kiln has no such element type");
  constexpr bool isSigned = std::is_signed_v<Element>;
  if (std::is_same_v<Element, bool>) return KILN_BOOL;
  if (std::is_floating_point_v<Element>) return sizeof(Element) == 4 ? KILN_FLOAT32 : KILN_FLOAT64;
  if (sizeof(Element) == 1) return isSigned ? KILN_INT8 : KILN_UINT8;
  if (sizeof(Element) == 2) return isSigned ? KILN_INT16 : KILN_UINT16;
  if (sizeof(Element) == 4) return isSigned ? KILN_INT32 : KILN_UINT32;
  return isSigned ? KILN_INT64 : KILN_UINT64;
}

using Shape = std::vector<int64_t>;

namespace detail {

/// Calls a function whose last parameter receives a handle.
template <typename Object, typename Create, typename... Arguments>
Object* make(Create create, Arguments... arguments) {
  Object* object = nullptr;
  check(create(arguments..., &object));
  return object;
}

/// Copies share the handle.
template <typename Object, void (*free)(Object*)>
class Handle {
 public:
  /// Takes ownership of `object`.
  explicit Handle(Object* object) : object_(object, free) {}
  Object* get() const { return object_.get(); }

 private:
  std::shared_ptr<Object> object_;
};

template <typename Element>
void requireType(int32_t type) {
  if (type == typeOf<Element>()) return;
  throw Error(KILN_ERROR_INPUT, "the elements are of the kiln_type " + std::to_string(type) + ", not " +
                                    std::to_string(typeOf<Element>()));
}

}  // namespace detail

/// A copy of the elements of an output or a result. For bool, read its `data`.
template <typename Element>
std::vector<Element> elementsOf(const kiln_tensor& tensor) {
  detail::requireType<Element>(tensor.type);
  std::vector<Element> elements(tensor.bytes / sizeof(Element));
  if (!elements.empty()) std::memcpy(elements.data(), tensor.data, tensor.bytes);
  return elements;
}

class Device : public detail::Handle<kiln_device, kiln_device_free> {
 public:
  using Handle::Handle;
  static Device open(size_t index = 0) { return Device(detail::make<kiln_device>(kiln_device_open, index)); }

  bool loadCache(const std::string& path) const {
    int32_t wasUsed = 0;
    check(kiln_device_load_cache(get(), path.c_str(), &wasUsed));
    return wasUsed != 0;
  }
  void saveCache(const std::string& path) const { check(kiln_device_save_cache(get(), path.c_str())); }
};

class Ndarray : public detail::Handle<kiln_ndarray, kiln_ndarray_free> {
 public:
  using Handle::Handle;
  Ndarray(const Device& device, kiln_type type, const Shape& shape, kiln_memory memory = KILN_MEMORY_DEVICE)
      : Handle(detail::make<kiln_ndarray>(kiln_ndarray_create, device.get(), type, shape.size(), shape.data(),
                                          memory)) {}
  template <typename Element>
  Ndarray(const Device& device, const std::vector<Element>& elements, const Shape& shape)
      : Ndarray(device, typeOf<Element>(), shape) {
    write(elements);
  }

  kiln_tensor describe() const {
    kiln_tensor description{};
    check(kiln_ndarray_describe(get(), &description));
    return description;
  }
  void* map() const {
    void* data = nullptr;
    check(kiln_ndarray_map(get(), &data));
    return data;
  }
  template <typename Element>
  void write(const std::vector<Element>& elements) const {
    detail::requireType<Element>(describe().type);
    check(kiln_ndarray_write(get(), elements.data(), elements.size() * sizeof(Element)));
  }
  template <typename Element>
  std::vector<Element> read() const {
    detail::requireType<Element>(describe().type);
    std::vector<Element> elements(describe().bytes / sizeof(Element));
    check(kiln_ndarray_read(get(), elements.data(), describe().bytes));
    return elements;
  }
};

/// An argument points to the object that it is made from, and does not copy it. A temporary lives long enough
/// if it is written inside the call: `stream.launch(scale, {x, 2.0F})`, or
/// `stream.launch(scale, {{"x", x}, {"factor", 2.0F}})`.
class Argument : public kiln_argument {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Argument(const Ndarray& array) : kiln_argument{} { ndarray = array.get(); }
  Argument(const kiln_tensor& tensor)
      : kiln_argument{tensor.name,  nullptr,     tensor.type,  tensor.data,
                      tensor.bytes, tensor.rank, tensor.shape, nullptr} {}
  template <typename Element, typename = std::enable_if_t<std::is_arithmetic_v<Element>>>
  Argument(const Element& value)
      : Argument(kiln_tensor{nullptr, typeOf<Element>(), 0, nullptr, &value, sizeof value}) {}
  /// A vector, or a matrix row by row.
  template <typename Element>
  Argument(const std::vector<Element>& elements)
      : Argument(kiln_tensor{nullptr, typeOf<Element>(), 0, nullptr, elements.data(),
                             elements.size() * sizeof(Element)}) {}
  // NOLINTEND(google-explicit-constructor)
  Argument(const char* parameter, const Argument& value) : kiln_argument(value) { name = parameter; }

  /// Refers to a parameter of the graph being built, for use in `Function::add`.
  static Argument graphParameter(const char* parameter) {
    Argument argument(kiln_tensor{});
    argument.graph_parameter = parameter;
    return argument;
  }
};

class Function : public detail::Handle<kiln_function, kiln_function_free> {
 public:
  using Handle::Handle;
  /// An empty graph, for `add`.
  static Function graph(const Device& device, const std::string& name) {
    return Function(detail::make<kiln_function>(kiln_graph_create, device.get(), name.c_str()));
  }

  kiln_signature signature() const {
    kiln_signature result{};
    check(kiln_function_signature(get(), &result));
    return result;
  }
  void add(const Function& callee, std::initializer_list<Argument> arguments, uint32_t repeat = 1) const {
    const std::vector<kiln_argument> list(arguments.begin(), arguments.end());
    check(kiln_graph_add(get(), callee.get(), list.data(), list.size(), repeat));
  }
};

class Module : public detail::Handle<kiln_module, kiln_module_free> {
 public:
  using Handle::Handle;
  Module(const Device& device, const std::string& path)
      : Handle(detail::make<kiln_module>(kiln_module_load, device.get(), path.c_str())) {}
  Module(const Device& device, const void* data, size_t bytes)
      : Handle(detail::make<kiln_module>(kiln_module_load_memory, device.get(), data, bytes)) {}

  Function function(const std::string& name) const {
    return Function(detail::make<kiln_function>(kiln_module_find_function, get(), name.c_str()));
  }
  Ndarray field(const std::string& name) const {
    return Ndarray(detail::make<kiln_ndarray>(kiln_module_find_field, get(), name.c_str()));
  }
  std::vector<Function> functions() const {
    std::vector<Function> all;
    for (size_t i = 0; i < kiln_module_function_count(get()); ++i)
      all.emplace_back(detail::make<kiln_function>(kiln_module_function, get(), i));
    return all;
  }
  std::vector<Ndarray> fields() const {
    std::vector<Ndarray> all;
    for (size_t i = 0; i < kiln_module_field_count(get()); ++i)
      all.emplace_back(detail::make<kiln_ndarray>(kiln_module_field, get(), i));
    return all;
  }

  using Entries = std::map<std::string, std::string>;
  Entries metadata() const { return entries(KILN_METADATA); }
  Entries blobs() const { return entries(KILN_BLOBS); }
  Entries properties() const { return entries(KILN_PROPERTIES); }

 private:
  Entries entries(kiln_section section) const {
    Entries all;
    for (size_t i = 0; i < kiln_module_entry_count(get(), section); ++i) {
      kiln_entry entry{};
      check(kiln_module_entry(get(), section, i, &entry));
      all[entry.name].assign(entry.data, entry.bytes);
    }
    return all;
  }
};

class Context : public detail::Handle<kiln_context, kiln_context_free> {
 public:
  using Handle::Handle;
  explicit Context(const Module& module, const char* model = nullptr)
      : Handle(detail::make<kiln_context>(kiln_context_create, module.get(), model)) {}

  /// The outputs are valid until the next run.
  std::vector<kiln_tensor> run(const std::vector<kiln_tensor>& inputs) const {
    check(kiln_context_run(get(), inputs.data(), inputs.size()));
    std::vector<kiln_tensor> outputs(kiln_context_output_count(get()));
    for (size_t i = 0; i < outputs.size(); ++i) check(kiln_context_output(get(), i, &outputs[i]));
    return outputs;
  }
  void cancel() const { kiln_context_cancel(get()); }
  uint64_t recordingCount() const { return kiln_context_recording_count(get()); }

  void resetState() const { check(kiln_context_reset_state(get())); }
  size_t stateCount() const { return kiln_context_state_count(get()); }
  /// The result is valid until the next state is read.
  kiln_tensor readState(size_t index) const {
    kiln_tensor state{};
    check(kiln_context_read_state(get(), index, &state));
    return state;
  }
  void writeState(const std::vector<kiln_tensor>& states) const {
    check(kiln_context_write_state(get(), states.data(), states.size()));
  }
  void truncateState(int64_t length) const { check(kiln_context_truncate_state(get(), length)); }
};

class Stream : public detail::Handle<kiln_stream, kiln_stream_free> {
 public:
  using Handle::Handle;
  explicit Stream(const Device& device)
      : Handle(detail::make<kiln_stream>(kiln_stream_create, device.get())) {}

  void launch(const Function& function, std::initializer_list<Argument> arguments = {}) const {
    const std::vector<kiln_argument> list(arguments.begin(), arguments.end());
    check(kiln_stream_launch(get(), function.get(), list.data(), list.size()));
  }
  void submit() const { check(kiln_stream_submit(get())); }
  void wait() const { check(kiln_stream_wait(get())); }
  bool isDone() const {
    int32_t done = 0;
    check(kiln_stream_is_done(get(), &done));
    return done != 0;
  }
  kiln_tensor result(size_t launch = 0, size_t index = 0) const {
    kiln_tensor tensor{};
    check(kiln_stream_result(get(), launch, index, &tensor));
    return tensor;
  }
  void resetState() const { check(kiln_stream_reset_state(get())); }
  uint64_t recordingCount() const { return kiln_stream_recording_count(get()); }
};

}  // namespace kiln::aot
