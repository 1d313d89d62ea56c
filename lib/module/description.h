// Reading the parts of a module's description. Every failure is an InputError that gives the line.
#pragma once

#include "kiln/support/error.h"
#include "lib/config/settings.h"
#include "lib/plan/signature.h"

namespace kiln::module {

using Strings = std::vector<std::string>;
/// The arguments of one instance of a template, by name.
using TemplateArguments = std::map<std::string, std::string>;

template <typename... Parts>
InputError errorAt(const Setting& setting, const Parts&... parts) {
  return InputError("line ", setting.line, ": ", parts...);
}

/// Returns null if the map lacks the key.
const Setting* find(const Setting& map, const std::string& key);
/// Requires a map, or nothing at all, that has no other keys.
void allowKeys(const Setting& map, const Strings& keys);
/// The entries of the map under `key`, if there is one.
std::vector<std::pair<std::string, const Setting*>> entriesOf(const Setting& map, const std::string& key);
const std::string& wordOf(const Setting& setting);
bool isIdentifier(const std::string& text);

/// Takes NumPy's names and GLSL's.
std::optional<ElementType> scalarTypeNamed(const std::string& name);
/// Whole numbers and names, with + - * / % ( ), min, max and ceil_div. Division rounds down.
Expr parseSize(const Setting& setting, const TemplateArguments& arguments = {});
/// An ndarray, as "float32[n, 3]", or a value, as "float32", "ivec2" or "mat4".
Parameter parseDeclaration(const std::string& name, const Setting& setting,
                           const TemplateArguments& arguments = {});
std::vector<Parameter> parseDeclarations(const Setting& map, const std::string& key,
                                         const TemplateArguments& arguments = {});

/// The sizes that a function's parameters set. Marks an integer parameter as a size once it is used as one.
class SizeScope {
 public:
  /// Checks the parameters' own shapes, which may use the sizes of earlier ones.
  SizeScope(Signature& signature, const Setting& place);
  /// Throws if the expression uses a name that nothing sets.
  Expr check(const Expr& size, const Setting& place);
  /// Returns the sizes that are dimensions of parameters.
  const Strings& names() const { return names_; }

 private:
  Parameter* integerNamed(const std::string& name);

  Signature& signature_;
  Strings names_;
};

}  // namespace kiln::module
