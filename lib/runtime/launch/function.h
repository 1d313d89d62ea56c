// Models, kernels and graphs: whatever can be launched.
#pragma once

#include "kiln/runtime.h"
#include "lib/runtime/memory/ndarray.h"
#include "lib/runtime/module.h"

namespace kiln::runtime {

/// A value, the name of one of the calling graph's variables, or neither if it is left out.
struct Operand {
  std::optional<Value> value{};
  std::optional<std::string> variable{};
};

struct Function;
using FunctionPointer = std::shared_ptr<const Function>;

struct Call;
/// Shared, so that a graph with one more call is a cheap copy.
using Calls = std::vector<std::shared_ptr<const Call>>;

/// Runs the callee, or if there is none the body, `repeat` times.
struct Call {
  FunctionPointer callee{};
  std::vector<Operand> operands{};  ///< one for each position of the callee's signature
  Expr repeat = 1;
  Calls body{};
};

struct Function {
  std::shared_ptr<const Device> device;
  Signature signature;
  // A model or a kernel:
  std::shared_ptr<const Module> module{};
  const Plan* plan = nullptr;
  const Kernel* kernel = nullptr;
  // A graph:
  std::vector<Parameter> locals{};
  Calls calls{};
  int depth = 0;  ///< how deeply its calls to other graphs nest

  /// Puts a caller's arguments in order, and checks everything about them except their dynamic sizes.
  std::vector<Operand> arrange(std::span<const kiln_argument> arguments,
                               const std::function<const Value&(const kiln_ndarray&)>& valueOf) const;
  /// A copy of this graph with one more call. A variable that is new to the graph becomes a parameter.
  FunctionPointer withCall(const FunctionPointer& callee, std::vector<Operand> operands,
                           int64_t repeat) const;
};

/// Does `work`, and puts the function's name in front of any error.
template <typename Work>
auto within(const Function& function, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw error.within(quote(function.signature.name));
  }
}

/// A loaded bundle, as an application sees it.
struct Library {
  /// Throws InputError if a graph's calls do not fit their callees.
  Library(const std::shared_ptr<const Device>& device, const Bundle& bundle);

  /// These throw UsageError, with the nearest name.
  const FunctionPointer& function(const std::string& name) const;
  const Value& field(const std::string& name) const;

  std::shared_ptr<const Module> module;
  std::vector<FunctionPointer> functions;
  std::vector<Value> fields;
  using Entries = std::vector<std::pair<std::string, std::string>>;
  std::vector<Entries> sections;  ///< by `kiln_section`

 private:
  Calls link(const std::vector<GraphCall>& calls, Function& graph) const;
};

}  // namespace kiln::runtime
