// Types and literals in GLSL, and everything that a shader declares before `main`.
#pragma once

#include "lib/shader/shader.h"

namespace kiln::vulkan {

std::string typeName(shader::Type type);
std::string literalText(ElementType type, Scalar value);

/// Each method declares what it names, once.
class Declarations {
 public:
  Declarations(const shader::Shader& shader, const Target& target) : shader_(shader), target_(target) {}

  void extension(const std::string& name) { extensions_.insert(name); }
  void global(const std::string& text);
  /// A function of the prelude, and those that it calls. `type` replaces T in a generic one.
  void function(const std::string& name, shader::Type type);
  /// The array's binding number `part`, or the shared array, seen as elements of `type`.
  std::string view(int array, int part, shader::Type type, bool isWritten);
  /// The push constant that holds the array's address.
  std::string address(int array) const { return "arguments." + nameOf(array); }
  /// A type that points to one `type`, in its member `value`.
  std::string pointer(shader::Type type);

  std::string text() const;
  /// The statements that read the table of sizes, with which `main` begins.
  std::string tableLoads() const;

 private:
  std::string nameOf(int array) const;
  std::string tableText() const;
  std::string storageName(shader::Type type);

  const shader::Shader& shader_;
  const Target& target_;
  std::set<std::string> extensions_;
  std::vector<std::string> globals_;
  std::set<std::string> functions_;
  std::set<std::string> pointers_;
  struct View {
    int array;
    int part;
    std::string type;
  };
  std::map<std::string, View> views_;  ///< by name
  std::set<int> readArrays_;
};

}  // namespace kiln::vulkan
