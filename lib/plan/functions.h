// What `kiln module` adds to a bundle: kernels that are launched by name, fields, and graphs of calls.
#pragma once

#include <array>

#include "lib/plan/signature.h"

namespace kiln {

/// Where a task finds one of its buffers.
struct TaskBuffer {
  enum class Kind : uint8_t {
    Arguments,  ///< the block of the kernel's values and sizes
    Results,    ///< the block of its results, which starts as zeros
    Parameter,  ///< the ndarray that is its parameter `index`
    Storage,    ///< the bundle's storage `index`
  };
  Kind kind = Kind::Arguments;
  int64_t index = 0;
};

/// One dispatch of a kernel. If its code takes push constants, they are the block of arguments.
struct Task {
  int64_t code = 0;
  std::vector<TaskBuffer> reads{};
  std::vector<TaskBuffer> writes{};
  std::array<Expr, 3> grid{};
};

struct Kernel {
  Signature signature;
  int64_t argumentBytes = 0;
  int64_t resultBytes = 0;
  /// By their offsets in the block of arguments, as int32.
  std::map<int64_t, Expr> sizes{};
  std::vector<Task> tasks{};
};

/// An array at a fixed place in a storage.
struct Field {
  std::string name;
  ElementType type = ElementType::Float32;
  std::vector<int64_t> shape{};
  int64_t storage = 0;
  int64_t offset = 0;
  std::string refusal{};  ///< why only the module's own kernels can reach it, if so
};

struct CallOperand {
  enum class Kind : uint8_t {
    None,
    Variable,  ///< `text` names a parameter, a local or a result of the graph
    Field,     ///< `text` names it
    Constant,  ///< `text` is its bytes, in the type and shape of the callee's parameter
  };
  Kind kind = Kind::None;
  std::string text{};
};

/// Calls a model, a kernel or an earlier graph. With no callee, it runs `body` `repeat` times.
struct GraphCall {
  std::string callee{};
  std::vector<CallOperand> operands{};  ///< one for each position of the callee's signature
  Expr repeat = 1;
  std::vector<GraphCall> body{};
};

/// How deep blocks, and graphs that call graphs, may nest.
inline constexpr int deepestCall = 64;

struct ComputeGraph {
  Signature signature;
  /// These and the results start as zeros. One with a late size is *open*: it starts empty, and takes the
  /// shape of each result that is written to it.
  std::vector<Parameter> locals{};
  std::vector<GraphCall> calls{};
};

}  // namespace kiln
