#include "lib/codegen/printer.h"

#include <utility>

#include "kiln/support/error.h"

namespace kiln::codegen {

using shader::Id;
using shader::Instruction;
using shader::Op;

Printer::Printer(const shader::Shader& shader)
    : shader_(shader), useCounts_(shader.code.size()), isNearUser_(shader.code.size(), true) {
  findUses();
}

void Printer::findUses() {
  int64_t nextStatement = std::ssize(shader_.code);
  std::vector<int64_t> lastUse(shader_.code.size());
  for (int64_t place = std::ssize(shader_.code) - 1; place >= 0; --place) {
    const Instruction& instruction = shader_.code[place];
    if (instruction.op == Op::Nothing) continue;
    if (lastUse[place] > nextStatement) isNearUser_[place] = false;
    if (isStatement(instruction.op)) nextStatement = place;
    if (!isStatement(instruction.op) && useCounts_[place] == 0) continue;
    for (const Id operand : instruction.operands) {
      if (useCounts_[operand.index]++ == 0) lastUse[operand.index] = place;
    }
    // && and || would branch around an expression on their right.
    if (instruction.from == ElementType::Bool &&
        (instruction.opcode == Opcode::And || instruction.opcode == Opcode::Or))
      isNearUser_[instruction.operands[1].index] = false;
  }
}

void Printer::printCode() {
  Texts texts(shader_.code.size());
  for (size_t place = 0; place < shader_.code.size(); ++place) {
    const Instruction& instruction = shader_.code[place];
    if (!isStatement(instruction.op) && useCounts_[place] == 0) continue;
    Texts operands;
    for (const Id operand : instruction.operands) operands.push_back(texts[operand.index]);
    hasOperator_ = false;
    texts[place] = isStatement(instruction.op) ? statement(instruction, operands)
                                               : named(instruction, expression(instruction, operands), place);
  }
}

/// Returns how its users refer to a value.
std::string Printer::named(const Instruction& value, std::string text, size_t place) {
  constexpr size_t longestInline = 100;
  if (value.op == Op::Constant || value.op == Op::Array || value.op == Op::Address || value.op == Op::Size ||
      value.op == Op::TableSize)
    return text;
  if (value.isExact || useCounts_[place] > 1 || !isNearUser_[place] || text.size() > longestInline)
    return define(value, text);
  return hasOperator_ ? '(' + text + ')' : std::move(text);
}

std::string Printer::infix(const Texts& x, const char* symbol) {
  hasOperator_ = true;
  return x.size() == 1 ? symbol + x[0] : concat(x[0], ' ', symbol, ' ', x[1]);
}

std::string Printer::operation(const Instruction& value, const Texts& x) {
  using enum Opcode;
  const bool isLogical = value.from == ElementType::Bool;
  switch (value.opcode) {
    case Abs: return call("abs", x);
    case Floor: return call("floor", x);
    case Ceil: return call("ceil", x);
    case Sqrt: return call("sqrt", x);
    case Min: return call("min", x);
    case Max: return call("max", x);
    case Neg:
    case Sub: return infix(x, "-");
    case Add: return infix(x, "+");
    case Mul: return infix(x, "*");
    case Div: return infix(x, "/");
    case Not: return infix(x, isLogical ? "!" : "~");
    case And: return infix(x, isLogical ? "&&" : "&");
    case Or: return infix(x, isLogical ? "||" : "|");
    case Xor: return infix(x, isLogical ? "!=" : "^");
    case ShiftLeft: return infix(x, "<<");
    case ShiftRight: return infix(x, ">>");
    case Equal: return infix(x, "==");
    case Less: return infix(x, "<");
    case LessEqual: return infix(x, "<=");
    default: throw InternalError("no pass lowered the opcode ", static_cast<int>(value.opcode));
  }
}

std::string Printer::expression(const Instruction& value, const Texts& x) {
  static const std::map<Opcode, const char*> reductions{{Opcode::Add, "subgroupAdd"},
                                                        {Opcode::Mul, "subgroupMul"},
                                                        {Opcode::Min, "subgroupMin"},
                                                        {Opcode::Max, "subgroupMax"},
                                                        {Opcode::Or, "subgroupOr"}};
  switch (value.op) {
    case Op::Array: return {};
    case Op::Size: return concat("arguments.size", value.number);
    case Op::TableSize: return concat("table", value.number);
    case Op::Apply: return operation(value, x);
    case Op::Fma: return call("fma", x);
    case Op::FastMax: return call("max", x);
    case Op::Modulo: return infix(x, "%");
    case Op::Component: return concat(x[0], '.', "xyzw"[value.number]);
    case Op::Call: return call(value.name, x);
    case Op::Read: return x[0];
    case Op::SubgroupReduce: return call(reductions.at(value.opcode), x);
    default: throw InternalError("no pass lowered the instruction ", static_cast<int>(value.op));
  }
}

void Printer::open(const std::string& header, std::string closing) {
  line(header, '{');
  closings_.push_back(std::move(closing));
}

void Printer::close() {
  const std::string closing = std::move(closings_.back());
  closings_.pop_back();
  line(closing);
}

std::string Printer::statement(const Instruction& statement, const Texts& x) {
  switch (statement.op) {
    case Op::Assign: line(x[0], " = ", x[1], ';'); break;
    case Op::KeepInStep:
    case Op::Nothing: break;
    case Op::Break: line("break;"); break;
    case Op::Return: line(x.empty() ? "return" : "return " + x[0], ';'); break;
    case Op::If: open(concat("if (", x[0], ") ")); break;
    case Op::Apart: open(""); break;
    case Op::Else:
      close();
      open("else ");
      break;
    case Op::End: close(); break;
    default: throw InternalError("no pass lowered the statement ", static_cast<int>(statement.op));
  }
  return {};
}

}  // namespace kiln::codegen
