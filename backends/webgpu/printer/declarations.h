// Types in WGSL, and everything that a shader declares outside `main`.
#pragma once

#include "lib/shader/shader.h"

namespace kiln::webgpu {

std::string typeName(shader::Type type);

/// A binding may be declared only once, so this is the one form in which all accesses see an array.
struct Storage {
  std::string name;
  shader::Type element;
  bool isAtomic = false;
};

class Declarations {
 public:
  Declarations(const shader::Shader& shader, const Target& target);

  const Storage& storageOf(int array) const { return storages_.at(array); }
  void directive(const std::string& text) { directives_.insert(text); }
  /// Declares a function of library.wgsl and all that it uses, and returns its name. If the library has the
  /// function for several types, `type` chooses.
  std::string function(const std::string& name, shader::Type type = {});

  /// Throws InputError if the shader needs more shared memory than the target has.
  std::string text() const;

 private:
  const shader::Shader& shader_;
  const Target& target_;
  std::map<int, Storage> storages_;  ///< by array
  bool hasSharedIntegers_ = false;
  std::set<std::string> directives_;
  std::set<std::string> functions_;
};

}  // namespace kiln::webgpu
