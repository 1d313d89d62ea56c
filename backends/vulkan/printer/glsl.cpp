#include "backends/vulkan/printer/glsl.h"

#include <utility>

#include "backends/vulkan/printer/matrices.h"
#include "kiln/support/error.h"

namespace kiln::vulkan {
namespace {

using shader::Id;
using shader::Instruction;
using shader::Op;
using shader::Type;
using Texts = std::vector<std::string>;
using enum ElementType;

std::string call(const std::string& function, const Texts& arguments) {
  return concat(function, '(', join(arguments), ')');
}

std::string converted(const std::string& value, Type from, Type to) {
  return from == to ? value : call(typeName(to), {value});
}

std::string bitcastText(const std::string& value, Type from, Type to) {
  if (from.element == Float16) return call("packFloat2x16", {value});
  if (from.width == 2)
    return to.element == Float64 ? call("packDouble2x32", {value})
                                 : converted(call("packUint2x32", {value}), Uint64, to);
  if (to.width == 2)
    return from.element == Float64 ? call("unpackDouble2x32", {value})
                                   : call("unpackUint2x32", {converted(value, from, Uint64)});
  if (isReal(to.element))
    return call(to.element == Float64 ? "uint64BitsToDouble" : "uintBitsToFloat", {value});
  return call(from.element == Float64 ? "doubleBitsToUint64" : "floatBitsToUint", {value});
}

/// Which values are needed, and which of them are best written inside the one expression that uses them.
class Uses {
 public:
  explicit Uses(const shader::Shader& shader)
      : counts_(shader.code.size()), isNear_(shader.code.size(), true) {
    // A value may move to its user only if no statement comes between them.
    int64_t nextStatement = std::ssize(shader.code);
    std::vector<int64_t> lastUse(shader.code.size());
    for (int64_t place = std::ssize(shader.code) - 1; place >= 0; --place) {
      const Instruction& instruction = shader.code[place];
      if (instruction.op == Op::Nothing) continue;
      if (lastUse[place] > nextStatement) isNear_[place] = false;
      if (isStatement(instruction.op)) nextStatement = place;
      if (!isStatement(instruction.op) && counts_[place] == 0) continue;
      for (const Id operand : instruction.operands) {
        if (counts_[operand.index]++ == 0) lastUse[operand.index] = place;
      }
      // && and || would branch around an expression on their right.
      if (instruction.from == Bool && (instruction.opcode == Opcode::And || instruction.opcode == Opcode::Or))
        isNear_[instruction.operands[1].index] = false;
    }
  }

  bool isNeeded(size_t place) const { return counts_[place] > 0; }
  bool canInline(size_t place) const { return counts_[place] == 1 && isNear_[place]; }

 private:
  std::vector<int32_t> counts_;
  std::vector<bool> isNear_;
};

class Printer {
 public:
  Printer(const shader::Shader& shader, const Target& target)
      : shader_(shader), declarations_(shader, target), uses_(shader), texts_(shader.code.size()) {}

  std::string print() {
    for (size_t place = 0; place < shader_.code.size(); ++place) {
      const Instruction& instruction = shader_.code[place];
      if (!isStatement(instruction.op) && !uses_.isNeeded(place)) continue;
      Texts operands;
      for (const Id operand : instruction.operands) operands.push_back(texts_[operand.index]);
      texts_[place] = isStatement(instruction.op)
                          ? statement(instruction, operands)
                          : named(instruction, expression(instruction, operands), place);
    }
    return concat(declarations_.text(), "\nvoid main() {\n", declarations_.tableLoads(), body_, "}\n");
  }

 private:
  const Instruction& operand(const Instruction& instruction, size_t index) const {
    return shader_.code[instruction.operands[index].index];
  }

  template <typename... Parts>
  void line(const Parts&... parts) {
    body_.append(2 * closings_.size() + 2, ' ').append(concat(parts..., '\n'));
  }

  std::string variable(const std::string& type, const std::string& initial) {
    std::string name = concat('v', nameCount_++);
    line(type, ' ', name, " = ", initial, ';');
    return name;
  }

  /// How its users refer to a value.
  std::string named(const Instruction& value, std::string text, size_t place) {
    constexpr size_t longestInline = 100;
    if (value.op == Op::Constant || value.op == Op::Array || value.op == Op::Address ||
        value.op == Op::Size || value.op == Op::TableSize)
      return text;
    // Without `precise`, a driver may regroup an operation with its neighbours.
    if (value.isExact || !uses_.canInline(place) || text.size() > longestInline)
      return variable((value.isExact ? "precise " : "") + typeName(value.type), text);
    return std::exchange(hasOperator_, false) ? '(' + text + ')' : std::move(text);
  }

  std::string infix(const Texts& x, const char* symbol) {
    hasOperator_ = true;
    return x.size() == 1 ? symbol + x[0] : concat(x[0], ' ', symbol, ' ', x[1]);
  }

  std::string operation(const Instruction& value, const Texts& x) {
    using enum Opcode;
    const bool isLogical = value.from == Bool;
    switch (value.opcode) {
      case Bitcast: return bitcastText(x[0], operand(value, 0).type, value.type);
      case Select: return call("mix", {x[2], x[1], converted(x[0], Bool, {Bool, value.type.width})});
      case Abs: return call("abs", x);
      case Floor: return call("floor", x);
      case Ceil: return call("ceil", x);
      case Round: return call("roundEven", x);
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

  std::string builtin(shader::Builtin which) {
    using enum shader::Builtin;
    if (which == Lane || which == Subgroup || which == SubgroupCount || which == IsFirstLane)
      declarations_.extension("GL_KHR_shader_subgroup_basic");
    static const std::map<shader::Builtin, const char*> texts{{LocalIndex, "int(gl_LocalInvocationID.x)"},
                                                              {Lane, "int(gl_SubgroupInvocationID)"},
                                                              {GroupX, "int(gl_WorkGroupID.x)"},
                                                              {GroupY, "int(gl_WorkGroupID.y)"},
                                                              {GroupCountX, "int(gl_NumWorkGroups.x)"},
                                                              {Subgroup, "int(gl_SubgroupID)"},
                                                              {SubgroupCount, "int(gl_NumSubgroups)"},
                                                              {IsFirstLane, "subgroupElect()"},
                                                              // No grid is deeper than one workgroup.
                                                              {HiddenZero, "gl_WorkGroupID.z"}};
    return texts.at(which);
  }

  static Type storedType(const Instruction& access) { return {access.format, access.type.width}; }

  /// The element that an access reads or writes, as it is stored.
  std::string element(const Instruction& access, const Texts& x) {
    if (access.op == Op::Peek || access.op == Op::Poke)
      return concat(declarations_.pointer(storedType(access)), "(uint64_t(", x[1], ")).value");
    return concat(declarations_.view(operand(access, 0).number, access.number, storedType(access),
                                     access.op == Op::Put),
                  '[', x[1], ']');
  }

  std::string expression(const Instruction& value, const Texts& x) {
    static const std::map<Opcode, const char*> reductions{{Opcode::Add, "subgroupAdd"},
                                                          {Opcode::Mul, "subgroupMul"},
                                                          {Opcode::Min, "subgroupMin"},
                                                          {Opcode::Max, "subgroupMax"},
                                                          {Opcode::Or, "subgroupOr"}};
    hasOperator_ = false;
    switch (value.op) {
      case Op::Constant: return literalText(value.type.element, value.literal);
      case Op::Builtin: return builtin(static_cast<shader::Builtin>(value.number));
      case Op::Array: return {};
      case Op::Address: return declarations_.address(operand(value, 0).number);
      case Op::Size: return concat("arguments.size", value.number);
      case Op::TableSize: return concat("table", value.number);
      case Op::Apply: return operation(value, x);
      case Op::Convert:
        if (value.type == Type(Float16))
          declarations_.extension("GL_EXT_shader_explicit_arithmetic_types_float16");
        [[fallthrough]];
      case Op::Vector: return call(typeName(value.type), x);
      case Op::Fma: return call("fma", x);
      case Op::DotProduct:
        declarations_.extension("GL_EXT_integer_dot_product");
        return call("dotPacked4x8EXT", x);
      case Op::FastMax: return call("max", x);
      case Op::Modulo: return infix(x, "%");
      case Op::ExtractBits: return call("bitfieldExtract", x);
      case Op::InsertBits: return call("bitfieldInsert", x);
      case Op::UnpackHalf: return call("unpackHalf2x16", x) + ".x";
      case Op::Component: return concat(x[0], '.', "xyzw"[value.number]);
      case Op::Call: declarations_.function(value.name, value.type); return call(value.name, x);
      case Op::Fetch:
      case Op::Peek: return converted(element(value, x), storedType(value), value.type);
      case Op::Read: return x[0];
      case Op::SubgroupReduce:
        declarations_.extension("GL_KHR_shader_subgroup_arithmetic");
        return call(reductions.at(value.opcode), x);
      case Op::ShuffleXor:
        declarations_.extension("GL_KHR_shader_subgroup_shuffle");
        return call("subgroupShuffleXor", x);
      case Op::PluginCode:
        declarations_.global(
            concat(typeName(value.type), " compute(int index) {\n#line 1\n", value.name, "\n}"));
        return call("compute", x);
      default: throw InternalError("no pass lowered the instruction ", static_cast<int>(value.op));
    }
  }

  void open(const std::string& header, std::string trailer = "") {
    line(header, '{');
    closings_.push_back(std::move(trailer));
  }

  void close() {
    const std::string trailer = std::move(closings_.back());
    closings_.pop_back();
    line('}', trailer);
    if (closings_.empty() && isInFunction_) declarations_.global(std::exchange(body_, {}));
    isInFunction_ = isInFunction_ && !closings_.empty();
  }

  std::string openLoop(const Instruction& loop, const Texts& x) {
    if (x.empty()) {
      open("while (true) ");
      return {};
    }
    // An expression would be evaluated at the end of each trip, where its operands may have changed.
    const Op count = operand(loop, 0).op;
    const std::string limit = count == Op::Constant || count == Op::Size ? x[0] : variable("int", x[0]);
    std::string counter = variable("int", "0");
    open("do ", concat(" while (++", counter, " < ", limit, ");"));
    return counter;
  }

  /// Returns the name of the sums.
  std::string matrixStatement(const Instruction& statement, Texts x) {
    const bool declares = statement.op == Op::MatrixClear;
    const Instruction& sums = declares ? statement : operand(statement, 0);
    if (declares) {
      x = {concat('v', nameCount_++)};
    } else {
      x[1] = declarations_.view(operand(statement, 1).number, 0, {Uint32, shader::quad}, false);
    }
    const std::array tile{operand(sums, 0).literal.integer(), operand(sums, 1).literal.integer()};
    for (const std::string& text : split(matrixStatements(statement.op, tile, x, declarations_), '\n'))
      line(text);
    return x[0];
  }

  /// Returns the name of its value, if it has one.
  std::string statement(const Instruction& statement, const Texts& x) {
    switch (statement.op) {
      case Op::Declare: return variable(typeName(statement.type), x[0]);
      case Op::Assign: line(x[0], " = ", x[1], ';'); break;
      case Op::Put:
      case Op::Poke:
        line(element(statement, x), " = ", converted(x[2], statement.type, storedType(statement)), ';');
        break;
      case Op::AtomicAnd: line(call("atomicAnd", {element(statement, x), x[2]}), ';'); break;
      case Op::AtomicOr: line(call("atomicOr", {element(statement, x), x[2]}), ';'); break;
      case Op::Barrier: line(statement.number == 1 ? "groupMemoryBarrier(); " : "", "barrier();"); break;
      case Op::MatrixClear:
      case Op::MatrixMultiply:
      case Op::MatrixStore: return matrixStatement(statement, x);
      case Op::PluginArray:
        declarations_.global(concat("int ", statement.name, '[', std::max<size_t>(x.size(), 1), "];"));
        for (size_t i = 0; i < x.size(); ++i) line(statement.name, '[', i, "] = ", x[i], ';');
        break;
      case Op::KeepInStep:
      case Op::Nothing: break;
      case Op::Break: line("break;"); break;
      case Op::Return: line(x.empty() ? "return" : "return " + x[0], ';'); break;
      case Op::If: open(concat("if (", x[0], ") ")); break;
      case Op::Loop: return openLoop(statement, x);
      case Op::Apart: open(""); break;
      case Op::Function:
        if (!body_.empty()) throw InternalError("a function must come before the code of main");
        isInFunction_ = true;
        open(concat(typeName(statement.format), ' ', statement.name, "(int i) "));
        return "i";
      case Op::Else:
        close();
        open("else ");
        break;
      case Op::End: close(); break;
      default: throw InternalError("no pass lowered the statement ", static_cast<int>(statement.op));
    }
    return {};
  }

  const shader::Shader& shader_;
  Declarations declarations_;
  Uses uses_;
  Texts texts_;     ///< for each instruction, how its value is spelled
  Texts closings_;  ///< for each open block, what follows its closing brace
  std::string body_;
  bool isInFunction_ = false;
  bool hasOperator_ = false;  ///< the latest expression needs brackets inside another
  int64_t nameCount_ = 0;
};

}  // namespace

std::string printGlsl(const shader::Shader& shader, const Target& target) {
  return Printer(shader, target).print();
}

}  // namespace kiln::vulkan
