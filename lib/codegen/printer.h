// What the printers of all languages share: the walk over a shader, the naming of its values, and the syntax
// that the languages have in common with C.
#pragma once

#include "kiln/support/text.h"
#include "lib/shader/shader.h"

namespace kiln::codegen {

class Printer {
 public:
  using Texts = std::vector<std::string>;

  virtual ~Printer() = default;

 protected:
  explicit Printer(const shader::Shader& shader);

  /// Prints every instruction into `body()`.
  void printCode();
  std::string& body() { return body_; }
  const shader::Shader& shader() const { return shader_; }
  const shader::Instruction& operand(const shader::Instruction& instruction, size_t index) const {
    return shader_.code[instruction.operands[index].index];
  }

  // A language overrides these, and passes on what it spells as C does. `x` has the texts of the operands.
  virtual std::string expression(const shader::Instruction& value, const Texts& x);
  /// Returns the name of its value, if it has one.
  virtual std::string statement(const shader::Instruction& statement, const Texts& x);
  /// Prints the definition of a value that is not written inside its user, and returns its name.
  virtual std::string define(const shader::Instruction& value, const std::string& text) = 0;

  static std::string call(const std::string& function, const Texts& arguments) {
    return concat(function, '(', join(arguments), ')');
  }
  std::string infix(const Texts& x, const char* symbol);
  std::string newName() { return concat('v', nameCount_++); }
  template <typename... Parts>
  void line(const Parts&... parts) {
    body_.append(2 * closings_.size() + 2, ' ').append(concat(parts..., '\n'));
  }
  /// The block's `End` prints `closing`.
  void open(const std::string& header, std::string closing = "}");
  bool isInBlock() const { return !closings_.empty(); }

 private:
  void findUses();
  std::string named(const shader::Instruction& value, std::string text, size_t place);
  std::string operation(const shader::Instruction& value, const Texts& x);
  void close();

  const shader::Shader& shader_;
  std::vector<int32_t> useCounts_;
  std::vector<bool> isNearUser_;  ///< No statement comes between the value and its last user.
  Texts closings_;
  std::string body_;
  bool hasOperator_ = false;  ///< The latest expression needs brackets inside another.
  int64_t nameCount_ = 0;
};

}  // namespace kiln::codegen
