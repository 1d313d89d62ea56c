// The one load and the one store. Storage types, layouts, binding limits and device addresses end here.
#pragma once

#include "kiln/codegen/shader.h"

namespace kiln::vulkan {

/// A range of a stage that a kernel takes.
struct Binding {
  const Stage* stage;
  Expr offset;  ///< in bytes
  Expr bytes;
};

/// Which invocations may really load.
struct Activity {
  /// Where this is false the position may be anything, and a load gives zero.
  Code guard;
  /// False in the invocations that only fill up a vector or a workgroup. They may load any value.
  /// It is never false for the first lane.
  Code isUseful;
};

class Buffers {
 public:
  /// `zeros` has `zeroPageBytes` bytes.
  Buffers(Shader& shader, const Stage& output, const Stage& zeros)
      : shader_(shader), output_(output), zeros_(zeros) {}
  static constexpr int64_t zeroPageElements = 1024;
  static constexpr int64_t zeroPageBytes = 8 * zeroPageElements;

  Code load(const Stage& stage, const Indices& position, const Activity& activity);
  void store(const Indices& position, const std::string& value, const Code& condition);

  /// The text of a load at an offset that is itself text, for kernels that plugins write.
  std::string loadText(const Stage& stage, const std::string& offset);

  /// Declares the bindings, reads first, and returns the whole shader.
  std::string finish();
  std::vector<Binding> reads() const;
  std::vector<Binding> writes() const { return piecesOf(output_); }

 private:
  std::vector<Binding> piecesOf(const Stage& stage) const;
  std::string nameOf(const Stage& stage);
  std::string storageType(ElementType type);
  std::string pointer(const std::string& glslType, int64_t alignment, const std::string& address);
  std::string address(const Stage& stage, const Expr& offset, const Code& guard);
  std::string loadLanes(const Stage& stage, const Expr& offset, const Code& guard);
  /// Each piece's element, and for all but the last the condition that the offset is in it.
  std::vector<std::pair<std::string, std::string>> elements(const Stage& stage, const std::string& index);

  Shader& shader_;
  const Stage& output_;
  const Stage& zeros_;
  std::vector<const Stage*> sources_;
};

}  // namespace kiln::vulkan
