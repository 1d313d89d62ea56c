// The contract between the compiler and the runtime. docs/bundle.md describes its form on disk.
#pragma once

#include "kiln/support/buffer.h"
#include "kiln/support/output_files.h"
#include "lib/plan/functions.h"
#include "lib/plan/plan.h"
#include "lib/plan/target.h"
#include "lib/plan/weight.h"

namespace kiln {

/// A second form of a kernel, which takes the same arguments and uses cooperative matrices of float16 with
/// sums of float32. Its specialisation constants 0 to 2 are a matrix's rows, columns and depth, and 3 is the
/// number of subgroups in a workgroup. If its tile is all zeros, it uses other features instead, such as
/// integer dot products.
struct SecondForm {
  std::array<int64_t, 3> tile{};  ///< the rows, columns and depth that the matrix's must divide
  int64_t workgroupSize = 0;
  DeviceNeeds needs{};
  Buffer binary{};
  std::string source{};
};

struct KernelCode {
  std::string schedule;
  BufferAccess access = BufferAccess::Descriptors;
  int64_t bufferCount = 0;
  int64_t sizeCount = 0;  ///< int32 push constants, after any addresses
  Buffer binary{};
  std::string source{};             ///< for people to read; it is written beside the binary, and never loaded
  std::vector<int64_t> bindings{};  ///< the number of each buffer, unless they are 0, 1, ...
  bool hasUniform = false;          ///< the first buffer is a uniform buffer
  bool bindsResult = false;         ///< with addresses, the last buffer is also storage buffer 0 of set 0
  std::optional<SecondForm> secondForm{};          ///< preferred on a device that can run it
  ShaderLanguage language = ShaderLanguage::Glsl;  ///< It decides whether `binary` is SPIR-V or WGSL.
  int64_t resultCount = 0;                         ///< For WGSL, this many of the last buffers are written.
};

/// Apart from `variants`, this is what a bundle holds for one target.
struct Bundle {
  std::string producer;
  std::string target;
  DeviceNeeds needs;
  std::vector<KernelCode> kernels;
  std::vector<Weight> weights;
  std::vector<Plan> plans;
  std::vector<Kernel> namedKernels;
  std::vector<ComputeGraph> graphs;
  std::vector<int64_t> storageBytes;  ///< buffers that start as zeros, and last as long as the loaded module
  std::vector<Field> fields;
  std::map<std::string, std::string> metadata;    ///< the model's `metadata_props`
  std::map<std::string, std::string> properties;  ///< what else its file says of it, such as "producer_name"
  std::map<std::string, Buffer> blobs;            ///< the user's, which kiln only carries
  /// The same functions for other targets. They share the producer and what the user added.
  std::vector<Bundle> variants;

  bool isForWebGpu() const { return needs.features.contains(wgslFeature); }
  /// Of the models, the named kernels and the graphs, in that order.
  std::vector<Signature> signatures() const;
  /// Removes the kernels' source text.
  void dropSources();
  /// This one and then its `variants`.
  std::vector<const Bundle*> allVariants() const;
  /// Returns null if there is none.
  const Bundle* variantFor(const std::string& name) const;
  /// A bundle of that variant alone, or of the first if there is none.
  Bundle only(const std::string& name) const;
  /// An empty bundle, which has no target, becomes `variant`.
  void addVariant(Bundle variant);
};

/// The latest. A bundle states the earliest version that can hold it.
inline constexpr int64_t bundleFormatVersion = 4;

/// The same bundle always gives the same bytes.
void writeBundle(const Bundle& bundle, const ByteSink& sink);
/// Verifies checksums and cross-references, and throws InputError. The result shares `file`'s bytes.
Bundle readBundle(const Buffer& file);
/// Is given the target and the needs of each variant, and returns the index of one.
using VariantChooser = std::function<size_t(const std::vector<Bundle>&)>;
/// The same, but it reads only the chosen variant.
Bundle readVariant(const Buffer& file, const VariantChooser& choose);
/// The target and the needs of each variant, and nothing else.
std::vector<Bundle> readHeadings(const Buffer& file);
/// Reads the variant for `target`, or the first if there is none.
Bundle readVariantFor(const Buffer& file, const std::string& target);

}  // namespace kiln
