// The contract between the compiler and the runtime. docs/bundle.md describes its form on disk.
#pragma once

#include "kiln/support/buffer.h"
#include "kiln/support/output_files.h"
#include "lib/plan/functions.h"
#include "lib/plan/profiles.h"

namespace kiln {

/// How a kernel reaches its buffers.
enum class BufferAccess : uint8_t {
  Descriptors,  ///< as storage buffers 0, 1, ... of set 0
  Addresses,    ///< by device addresses at the start of the push constants
};

/// Kernels that use addresses may read this many bytes past the end of any buffer.
inline constexpr int64_t readSlack = 64;

/// A second form of a kernel, which takes the same arguments and uses cooperative matrices of float16 with
/// sums of float32. Its specialisation constants 0 to 2 are a matrix's rows, columns and depth, and 3 is the
/// number of subgroups in a workgroup.
struct MatrixCode {
  std::array<int64_t, 3> tile{};  ///< the rows, columns and depth that the matrix's must divide
  int64_t workgroupSize = 0;
  DeviceNeeds needs{};
  Buffer spirv{};
  std::string source{};
};

struct KernelCode {
  std::string schedule;
  BufferAccess access = BufferAccess::Descriptors;
  int64_t bufferCount = 0;
  int64_t sizeCount = 0;  ///< int32 push constants, after any addresses
  Buffer spirv{};
  std::string source{};  ///< GLSL for people to read; written beside the SPIR-V unless empty, and never read
  std::vector<int64_t> bindings{};  ///< the number of each buffer, unless they are 0, 1, ...
  bool hasUniform = false;          ///< the first buffer is a uniform buffer
  bool bindsResult = false;         ///< with addresses, the last buffer is also storage buffer 0 of set 0
  std::optional<MatrixCode> withMatrices{};  ///< preferred on a device that can run it
};

/// A range of a weight, or of one of the plan's tensors.
struct BufferRange {
  bool isWeight = false;
  int64_t index = 0;
  Expr offset;
  Expr bytes;
};

/// Steps run in order, but for jumps.
struct Step {
  enum class Kind : uint8_t {
    Dispatch,  ///< `kernel` takes `reads`, `writes` and `sizes`, in that order
    Copy,      ///< `reads[0]` to `writes[0]`
    Read,      ///< waits, and sets `names` to the int32 values in `reads[0]`
    Set,       ///< `names` to `sizes`, all at once
    Check,     ///< fails with `label` if `sizes[0]` is negative
    Jump,      ///< to the step `target`, unless `sizes[0]` is 0
  };
  Kind kind = Kind::Dispatch;
  std::string label{};
  std::vector<BufferRange> reads{};
  std::vector<BufferRange> writes{};
  std::vector<Expr> sizes{};
  int64_t kernel = 0;
  std::array<Expr, 3> grid{};
  std::vector<std::string> names{};
  int64_t target = 0;
  // For profiles, and 0 if unknown
  Expr operations{};
  Expr traffic{};  ///< in bytes
};

/// A tensor that lasts from one run to the next. Its extents are constants or lone sizes.
struct State {
  std::string name;
  ElementType type = ElementType::Float32;
  Shape shape;
  Shape nextShape;  ///< after a run; only the first extent may differ
  int64_t tensor = 0;
};

/// An input or an output: dense and row-major. An input's extent is a constant or a lone size.
struct Port {
  std::string name;
  ElementType type = ElementType::Float32;
  Shape shape;
  int64_t tensor = 0;
  std::optional<int64_t> defaultWeight{};  ///< used for an input that is not given
  std::vector<int64_t> defaultShape{};
  /// For an output whose rank varies: how many of the last dimensions it has in a run. The others are 1.
  std::optional<Expr> rank{};
};

/// One model, as the runtime executes it.
struct Plan {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Requirement> requirements;
  std::vector<Expr> tensorBytes;
  std::vector<Step> steps;
  std::vector<State> states;

  Signature signature() const;
};

struct Bundle {
  std::string producer;
  std::string target;
  DeviceNeeds needs;
  std::vector<KernelCode> kernels;
  std::vector<Buffer> weights;
  std::vector<Plan> plans;
  std::vector<Kernel> namedKernels;
  std::vector<ComputeGraph> graphs;
  std::vector<int64_t> storageBytes;  ///< buffers that start as zeros, and last as long as the loaded module
  std::vector<Field> fields;
  std::map<std::string, Buffer> blobs;  ///< the user's, which kiln only carries

  /// Of the models, the named kernels and the graphs, in that order.
  std::vector<Signature> signatures() const;
  /// Forgets the GLSL.
  void dropSources();
};

/// The latest. A bundle states the earliest version that can hold it.
inline constexpr int64_t bundleFormatVersion = 4;

/// The same bundle always gives the same bytes.
void writeBundle(const Bundle& bundle, const ByteSink& sink);
/// Verifies checksums and cross-references, and throws InputError. The result shares `file`'s bytes.
Bundle readBundle(const Buffer& file);

}  // namespace kiln
