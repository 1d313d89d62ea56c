#include "backends/vulkan/printer/glsl.h"

#include <utility>

#include "backends/vulkan/printer/matrices.h"
#include "kiln/support/error.h"
#include "lib/codegen/printer.h"

namespace kiln::vulkan {
namespace {

using shader::Instruction;
using shader::Op;
using shader::Type;
using enum ElementType;

class GlslPrinter : codegen::Printer {
 public:
  GlslPrinter(const shader::Shader& shader, const Target& target)
      : Printer(shader), declarations_(shader, target) {}

  std::string print() {
    printCode();
    return concat(declarations_.text(), "\nvoid main() {\n", declarations_.tableLoads(), body(), "}\n");
  }

 private:
  static std::string converted(const std::string& value, Type from, Type to) {
    return from == to ? value : call(typeName(to), {value});
  }

  static std::string bitcastText(const std::string& value, Type from, Type to) {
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

  std::string variable(const std::string& type, const std::string& initial) {
    std::string name = newName();
    line(type, ' ', name, " = ", initial, ';');
    return name;
  }

  // Without `precise`, a driver may regroup an operation with its neighbours.
  std::string define(const Instruction& value, const std::string& text) override {
    return variable((value.isExact ? "precise " : "") + typeName(value.type), text);
  }

  std::string operation(const Instruction& value, const Texts& x) {
    switch (value.opcode) {
      case Opcode::Bitcast: return bitcastText(x[0], operand(value, 0).type, value.type);
      case Opcode::Select: return call("mix", {x[2], x[1], converted(x[0], Bool, {Bool, value.type.width})});
      case Opcode::Round: return call("roundEven", x);
      default: return Printer::expression(value, x);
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

  std::string expression(const Instruction& value, const Texts& x) override {
    switch (value.op) {
      case Op::Constant: return literalText(value.type.element, value.literal);
      case Op::Builtin: return builtin(static_cast<shader::Builtin>(value.number));
      case Op::Address: return declarations_.address(operand(value, 0).number);
      case Op::Apply: return operation(value, x);
      case Op::Convert:
        if (value.type == Type(Float16))
          declarations_.extension("GL_EXT_shader_explicit_arithmetic_types_float16");
        [[fallthrough]];
      case Op::Vector: return call(typeName(value.type), x);
      case Op::DotProduct:
        declarations_.extension("GL_EXT_integer_dot_product");
        return call("dotPacked4x8EXT", x);
      case Op::ExtractBits: return call("bitfieldExtract", x);
      case Op::InsertBits: return call("bitfieldInsert", x);
      case Op::UnpackHalf: return call("unpackHalf2x16", x) + ".x";
      case Op::Call: declarations_.function(value.name, value.type); break;
      case Op::Fetch:
      case Op::Peek: return converted(element(value, x), storedType(value), value.type);
      case Op::SubgroupReduce: declarations_.extension("GL_KHR_shader_subgroup_arithmetic"); break;
      case Op::ShuffleXor:
        declarations_.extension("GL_KHR_shader_subgroup_shuffle");
        return call("subgroupShuffleXor", x);
      case Op::PluginCode:
        declarations_.global(
            concat(typeName(value.type), " compute(int index) {\n#line 1\n", value.name, "\n}"));
        return call("compute", x);
      default: break;
    }
    return Printer::expression(value, x);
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
    open("do ", concat("} while (++", counter, " < ", limit, ");"));
    return counter;
  }

  /// Returns the name of the sums.
  std::string matrixStatement(const Instruction& statement, Texts x) {
    const bool declares = statement.op == Op::MatrixClear;
    const Instruction& sums = declares ? statement : operand(statement, 0);
    if (declares) {
      x = {newName()};
    } else {
      x[1] = declarations_.view(operand(statement, 1).number, 0, {Uint32, shader::quad}, false);
    }
    const std::array tile{operand(sums, 0).literal.integer(), operand(sums, 1).literal.integer()};
    for (const std::string& text : split(matrixStatements(statement.op, tile, x, declarations_), '\n'))
      line(text);
    return x[0];
  }

  std::string statement(const Instruction& statement, const Texts& x) override {
    switch (statement.op) {
      case Op::Declare: return variable(typeName(statement.type), x[0]);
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
      case Op::Loop: return openLoop(statement, x);
      case Op::Function:
        if (!body().empty()) throw InternalError("a function must come before the code of main");
        isInFunction_ = true;
        open(concat(typeName(statement.format), ' ', statement.name, "(int i) "));
        return "i";
      case Op::End:
        Printer::statement(statement, x);
        if (!isInBlock() && std::exchange(isInFunction_, false))
          declarations_.global(std::exchange(body(), {}));
        break;
      default: return Printer::statement(statement, x);
    }
    return {};
  }

  Declarations declarations_;
  bool isInFunction_ = false;
};

}  // namespace

std::string printGlsl(const shader::Shader& shader, const Target& target) {
  return GlslPrinter(shader, target).print();
}

}  // namespace kiln::vulkan
