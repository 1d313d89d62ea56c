// The one load and the one store. Storage types, layouts, binding limits and device addresses end here.
#pragma once

#include "lib/schedule/emit/pooling.h"
#include "lib/shader/shader.h"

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
  /// False where a tile overhangs the result. A load that may be outside its stage is then not made.
  Code exists{};

  Activity under(const Code& condition) const { return {both(guard, condition), isUseful, exists}; }
};

class Buffers {
 public:
  /// `zeros` has `zeroPageBytes` bytes.
  Buffers(Shader& shader, const Stage& output, const Stage& zeros, Program& program)
      : shader_(shader), output_(output), zeros_(zeros), program_(program) {}
  static constexpr int64_t zeroPageElements = 1024;
  static constexpr int64_t zeroPageBytes = 8 * zeroPageElements;

  Code load(const Stage& stage, const Indices& position, const Activity& activity);
  void store(const Indices& position, const std::string& value, const Code& condition);
  /// Whether the positions are one aligned run of four, on a target that stores those at once.
  bool canStoreTogether(const std::vector<Indices>& positions);
  void storeTogether(const Indices& first, const Strings& values, const Code& condition);

  /// The text of a load at an offset that is itself text, for kernels that plugins write. The offset must
  /// include the stage's `start`.
  std::string loadText(const Stage& stage, const std::string& offset);
  /// Where the stage begins in what is bound for it, in its own elements.
  Expr start(const Stage& stage);
  /// Decided at the first load, when the schedule has packed its weights.
  const Pooled& pooled();

  /// Declares the bindings, reads first, and returns the whole shader.
  std::string finish();
  std::vector<Binding> reads() const;
  std::vector<Binding> writes() const { return piecesOf(output_); }
  /// See `KernelCode::bindsResult`.
  bool bindsResult() const { return bindsResult_; }

 private:
  std::vector<Binding> piecesOf(const Stage& stage) const;
  std::string nameOf(const Stage& stage);
  std::string storageType(ElementType type);
  std::string pointer(const std::string& glslType, int64_t alignment, const std::string& address);
  std::string address(const Stage& stage, const Expr& offset, const Code& guard);
  std::string loadLanes(const Stage& stage, const Expr& offset, const Code& guard);
  bool storeLanes(const Expr& offset, const std::string& value, const Code& condition);
  bool isInQuad(const Stage& stage, const Expr& offset);
  std::string quadsOf(const Stage& stage);
  std::string loadFromQuad(const Stage& stage, const Expr& offset, const Code& guard);
  Code guardOf(const Stage& stage, const Indices& position, const Activity& activity);
  const Stage& boundFor(const Stage& stage);
  /// Whether what is bound is declared as 32-bit words, whatever it holds.
  bool isWords(const Stage& bound);

  /// An element in one piece of a stage. For all but the last piece, `isHere` is whether the offset is in it.
  struct Element {
    std::string array;
    std::string index;
    std::string isHere;
  };
  std::vector<Element> elements(const Stage& stage, const std::string& index);

  Shader& shader_;
  const Stage& output_;
  const Stage& zeros_;
  Program& program_;
  std::optional<Pooled> pooled_;
  std::vector<const Stage*> sources_;
  std::set<const Stage*> viewedAsQuads_;
  bool bindsResult_ = false;
};

}  // namespace kiln::vulkan
