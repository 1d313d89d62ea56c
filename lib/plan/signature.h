// What a model, a kernel or a graph takes and gives, and whether an argument fits. The compiler checks a
// graph's calls with this, and the runtime checks every launch.
#pragma once

#include "kiln/expr/shape.h"
#include "kiln/support/element_type.h"

namespace kiln {

/// These two have the numbers of the C API's `kiln_kind` and `kiln_passing`.
enum class FunctionKind : uint8_t { Model, Kernel, Graph };
enum class Passing : uint8_t { Ndarray, Value, Either };

std::string toString(FunctionKind kind);

struct Parameter {
  std::string name;
  ElementType type = ElementType::Float32;
  /// A lone size takes any extent, the same wherever it is named.
  Shape shape{};
  Passing passing = Passing::Ndarray;
  bool isOptional = false;
  /// It is an integer whose value is also the size of its name.
  bool isSize = false;
  /// Of a kernel's value or result: where each element lies in the block of arguments or of results.
  /// A value that the code does not use has none.
  std::vector<int64_t> offsets{};

  /// Whether data decides one of its dimensions.
  bool isOpen() const;
};

/// An argument may also be given for a result, which then goes there. Positions count both, results last.
struct Signature {
  FunctionKind kind = FunctionKind::Kernel;
  std::string name;
  std::vector<Parameter> parameters{};
  std::vector<Parameter> results{};

  size_t size() const { return parameters.size() + results.size(); }
  const Parameter& operator[](size_t position) const {
    return position < parameters.size() ? parameters[position] : results[position - parameters.size()];
  }
  /// Such as "the input 'x'".
  std::string describe(size_t position) const;

  /// For each position, the index of the argument that is for it, if one is. An argument with no name is for
  /// its own position. Throws UsageError if one is unknown, repeated or missing.
  std::vector<std::optional<size_t>> arrange(const std::vector<std::optional<std::string>>& names) const;
  /// Checks what can be known without the sizes. Throws InputError.
  void checkArgument(size_t position, const Parameter& argument) const;
  /// Checks the argument's extents against `sizes`, and adds those that it sets. Throws InputError.
  void takeSizes(size_t position, ElementType type, const std::vector<int64_t>& shape,
                 SizeValues& sizes) const;

  /// For a graph that passes its parameter `variable` to a callee: declares it if this is its first use, with
  /// extents of its own, and otherwise checks it.
  void passOn(const std::string& variable, const Signature& callee, size_t position);
};

/// The one spelling of a template's instance, "name<A=1,B=x>", from that in any order and with any spaces, or
/// from Taichi's "name|A=1,B=x,". Any other name stays as it is.
std::string canonicalName(const std::string& name);

}  // namespace kiln
