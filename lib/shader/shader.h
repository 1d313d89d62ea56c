// The text of one compute shader as it is being written.
#pragma once

#include <set>
#include <unordered_map>

#include "lib/bundle/bundle.h"
#include "lib/lower/lower.h"

namespace kiln::vulkan {

/// A GLSL expression, and whether it may differ between the invocations of a workgroup.
struct Code {
  std::string text;
  bool varies = false;
};

/// How many adjacent elements a GPU loads or stores at once.
inline constexpr int64_t quad = 4;

/// Both must hold. Empty text means "true".
Code both(const Code& first, const Code& second);

/// No name from the model enters the text, so it needs no escaping, and equal kernels have equal text.
class Shader {
 public:
  /// With `spillsSizes`, only the first sizes are push constants. The shader reads the others by calling
  /// `spilledSize`, which the caller must define.
  Shader(const Target& target, bool pairsWords, bool spillsSizes)
      : target_(target), pairsWords_(pairsWords), spillsSizes_(spillsSizes) {}
  const Target& target() const { return target_; }
  /// Whether 64-bit integers are pairs of words. See word_pairs.h.
  bool pairsWords() const { return pairsWords_; }

  template <typename... Parts>
  void line(const Parts&... parts) {
    body_ += concat(std::string(2 * scopes_.size(), ' '), parts..., '\n');
  }
  /// Starts a block, such as "if (x)". Names made inside it are forgotten at `close`.
  void open(const std::string& header);
  void close(const std::string& trailer = "");

  /// A new mutable variable.
  std::string declare(const std::string& type, const std::string& initial);
  /// A name for a pure expression. The same text gets the same name, which is what shares loads across a
  /// tile.
  std::string bind(const std::string& type, const std::string& text);
  /// An index variable for an int expression that is in [0, extent).
  Expr variable(const Code& value, const Expr& extent);

  /// As an int. Sizes become push constants.
  Code index(const Expr& expr);
  /// As an int64_t, which a size that is data may need.
  Code wideIndex(const Expr& expr);
  /// Whether all of the expressions are non-negative.
  Code condition(const Indices& nonNegative);
  bool varies(const Expr& expr) const;

  /// The index within the workgroup. On a vector target it is the lane.
  Expr localIndex(int64_t workgroupSize);
  /// The lane on a vector target, and otherwise 0.
  Expr lane() const;
  /// The index of this workgroup among `count`, over as many axes of the grid as that takes.
  Expr groupIndex(const Expr& count);

  /// Adds a declaration before `main`, unless it is there.
  void global(const std::string& text);
  /// A new array in shared memory.
  std::string sharedArray(const std::string& type, int64_t length);
  void extension(const std::string& name) { extensions_.insert(name); }

  /// `addressMembers` go first in the push constants, and `blocks` before the other declarations.
  std::string text(const std::string& addressMembers, const std::string& blocks) const;
  bool spillsSizes() const { return spillsSizes_; }
  std::vector<Expr> pushedSizes() const { return sublist(sizes_, 0, pushedCount()); }
  std::vector<Expr> spilledSizes() const { return sublist(sizes_, pushedCount()); }
  const std::array<Expr, 3>& grid() const { return grid_; }
  int64_t workgroupSize() const { return workgroupSize_; }

 private:
  size_t pushedCount() const;
  std::string atom(const AtomPointer& atom);
  std::optional<std::string> quotientBySize(const Expr& dividend, const Expr& divisor);
  std::string polynomial(const Expr& expr, bool wide);

  const Target& target_;
  bool pairsWords_;
  bool spillsSizes_;
  std::string body_;
  std::vector<std::string> globals_;
  std::set<std::string> extensions_;
  std::vector<std::unordered_map<std::string, std::string>> scopes_{1};
  std::set<std::string> varyingNames_;
  std::vector<Expr> sizes_;
  std::array<Expr, 3> grid_;
  int64_t workgroupSize_ = 0;
  int64_t nameCount_ = 0;
};

}  // namespace kiln::vulkan
