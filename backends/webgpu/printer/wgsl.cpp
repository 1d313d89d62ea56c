#include "backends/webgpu/printer/wgsl.h"

#include <algorithm>
#include <cmath>

#include "backends/webgpu/printer/declarations.h"
#include "backends/webgpu/printer/uniformity.h"
#include "kiln/support/error.h"
#include "lib/codegen/printer.h"

namespace kiln::webgpu {
namespace {

using shader::Builtin;
using shader::Instruction;
using shader::Op;
using shader::Type;
using enum ElementType;

class WgslPrinter : codegen::Printer {
 public:
  WgslPrinter(const shader::Shader& shader, const Target& target)
      : Printer(shader), declarations_(shader, target), unproven_(findUnprovenBranches(shader)) {}

  std::string print() {
    line("hiddenZero = group.z;");  // No grid is deeper than one workgroup.
    for (size_t i = 0; i < shader().table.size(); ++i) line("let table", i, " = table.size", i, ';');
    printCode();
    return concat(declarations_.text(), "@compute @workgroup_size(", shader().workgroupSize, ")\nfn main(",
                  join(parameters_), ") {\n", body(), "}\n");
  }

 private:
  static std::string converted(const std::string& value, Type from, Type to) {
    return from == to ? value : call(typeName(to), {value});
  }

  /// WGSL converts no operand by itself.
  std::string operandAs(const Instruction& instruction, const Texts& x, size_t index,
                        ElementType type) const {
    const Instruction& given = operand(instruction, index);
    if (given.op == Op::Constant && !isReal(given.type.element) && !isReal(type))
      return integerText(type, given.literal.integer());
    return converted(x[index], given.type, {type, given.type.width});
  }

  std::string variable(const char* keyword, const std::string& initial) {
    std::string name = newName();
    line(keyword, ' ', name, " = ", initial, ';');
    return name;
  }

  // WGSL lets a driver regroup and fuse any arithmetic, so each exact result is hidden from it.
  std::string define(const Instruction& value, const std::string& text) override {
    return variable("let", value.isExact ? call(declarations_.function("opaque"), {text}) : text);
  }

  static std::string integerText(ElementType type, int64_t value) {
    if (type == Bool) return value != 0 ? "true" : "false";
    if (type == Uint32) return concat(static_cast<uint32_t>(value), 'u');
    const auto number = static_cast<int32_t>(value);
    return number < 0 ? concat("i32(", number, ')') : concat(number, 'i');
  }

  std::string constant(const Instruction& value) {
    if (!isReal(value.type.element)) return integerText(value.type.element, value.literal.integer());
    const auto number = static_cast<float>(value.literal.real());
    const auto bits = std::bit_cast<uint32_t>(number);
    // A literal cannot be infinite or NaN, and the shortest digits of the largest float are out of range.
    if (bits != 0 && (!std::isnormal(number) || std::abs(number) > 1e38F))
      return call(declarations_.function("fromBits"), {concat(bits, 'u')});
    const std::string text = toString(number) + 'f';
    return number < 0 ? '(' + text + ')' : text;
  }

  std::string builtin(Builtin which) {
    const auto ofSubgroups = [&](const char* name) {
      declarations_.directive("enable subgroups;");
      parameters_.insert(concat("@builtin(", name, ") ", name, ": u32"));
      return call("i32", {name});
    };
    switch (which) {
      case Builtin::LocalIndex: return "i32(local)";
      case Builtin::GroupX: return "i32(group.x)";
      case Builtin::GroupY: return "i32(group.y)";
      case Builtin::GroupCountX:
        parameters_.insert("@builtin(num_workgroups) groups: vec3<u32>");
        return "i32(groups.x)";
      case Builtin::HiddenZero: return "hiddenZero";
      case Builtin::Subgroup: return ofSubgroups("subgroup_id");
      case Builtin::SubgroupCount: return ofSubgroups("num_subgroups");
      case Builtin::Lane: return ofSubgroups("subgroup_invocation_id");
      default: return infix({ofSubgroups("subgroup_invocation_id"), "0i"}, "==");
    }
  }

  /// WGSL evaluates an operation on constants while it compiles, and refuses one that overflows, divides by
  /// zero or shifts too far. The same is allowed of a variable.
  void hideConstants(const Instruction& value, Texts& x) {
    const auto isConstant = [&](shader::Id id) {
      const Op op = shader().code[id.index].op;
      return op == Op::Constant || op == Op::Vector;
    };
    const bool shifts = value.opcode == Opcode::ShiftLeft || value.opcode == Opcode::ShiftRight;
    if ((shifts || value.opcode == Opcode::Div || value.op == Op::Modulo) && isConstant(value.operands[1])) {
      const auto number = static_cast<uint64_t>(operand(value, 1).literal.integer());
      if (shifts ? number >= 32 : number == 0) x[1] = variable("var", x[1]);
    }
    if (std::ranges::all_of(value.operands, isConstant)) x[0] = variable("var", x[0]);
  }

  std::string operation(const Instruction& value, Texts x) {
    using enum Opcode;
    const Type type = operand(value, 0).type;
    const bool shifts = value.opcode == ShiftLeft || value.opcode == ShiftRight;
    if (x.size() == 2) x[1] = operandAs(value, x, 1, shifts ? Uint32 : type.element);
    hideConstants(value, x);
    if (value.opcode == Bitcast) return call(concat("bitcast<", typeName(value.type), '>'), x);
    if (value.opcode == Select)
      return call("select", {operandAs(value, x, 2, value.type.element), x[1], x[0]});
    if (type == Float32 && (value.opcode == Less || value.opcode == LessEqual || value.opcode == Equal)) {
      return call(declarations_.function(value.opcode == Less    ? "isLess"
                                         : value.opcode == Equal ? "isEqual"
                                                                 : "isLessOrEqual"),
                  x);
    }
    if (value.opcode == Round) return call("round", x);
    if (value.opcode == Neg && type == Uint32) return infix({"0u", x[0]}, "-");
    const std::string text = Printer::expression(value, x);
    return value.opcode == Equal && type.width > 1 ? call("all", {text}) : text;
  }

  std::string element(const Instruction& access, const std::string& index) const {
    return concat(storageOf(access).name, '_', access.number, '[', index, ']');
  }
  const Storage& storageOf(const Instruction& access) const {
    return declarations_.storageOf(operand(access, 0).number);
  }

  /// The scalars that make up a vector, in an array that is declared as scalars.
  Texts partsOf(const Instruction& access, const Texts& x) {
    const std::string first = variable("let", concat(access.type.width, " * ", x[1]));
    Texts parts;
    for (int i = 0; i < access.type.width; ++i) parts.push_back(element(access, concat(first, " + ", i)));
    return parts;
  }

  std::string fetch(const Instruction& access, const Texts& x) {
    const auto& [name, stored, isAtomic] = storageOf(access);
    const Type type(stored.element, access.type.width);
    std::string text = element(access, x[1]);
    if (isAtomic) text = call("atomicLoad", {'&' + text});
    if (stored.width < type.width) text = call(typeName(type), partsOf(access, x));
    if (stored.width > type.width) {
      const std::string index = variable("let", operandAs(access, x, 1, Uint32));
      text = concat(variable("let", element(access, index + " / 4u")), '[', index, " % 4u]");
    }
    return converted(text, type, access.type);
  }

  void put(const Instruction& access, const Texts& x) {
    const auto& [name, stored, isAtomic] = storageOf(access);
    std::string value = operandAs(access, x, 2, stored.element);
    if (stored.element == Float16)
      value = call(typeName({Float16, access.type.width}), {variable("var", x[2])});
    if (isAtomic) {
      const char* function = access.op == Op::Put         ? "atomicStore"
                             : access.op == Op::AtomicAnd ? "atomicAnd"
                                                          : "atomicOr";
      line(call(function, {'&' + element(access, x[1]), value}), ';');
    } else if (stored.width == access.type.width) {
      line(element(access, x[1]), " = ", value, ';');
    } else {
      value = variable("let", value);
      for (int i = 0; const std::string& part : partsOf(access, x)) line(part, " = ", value, '[', i++, "];");
    }
  }

  std::string expression(const Instruction& value, const Texts& x) override {
    const auto word = [&](size_t index) { return operandAs(value, x, index, Uint32); };
    const auto withoutConstants = [&] {
      Texts operands = x;
      hideConstants(value, operands);
      return operands;
    };
    switch (value.op) {
      case Op::Constant: return constant(value);
      case Op::Builtin: return builtin(static_cast<Builtin>(value.number));
      case Op::Apply: return operation(value, x);
      case Op::Convert: return call(typeName(value.type), withoutConstants());
      case Op::Vector: return call(typeName(value.type), x);
      case Op::Fma:
      case Op::Modulo: return Printer::expression(value, withoutConstants());
      case Op::DotProduct:
        return call("dot4I8Packed", {call("bitcast<u32>", {x[0]}), call("bitcast<u32>", {x[1]})});
      case Op::ExtractBits: return call("extractBits", {x[0], word(1), word(2)});
      case Op::InsertBits: return call("insertBits", {x[0], x[1], word(2), word(3)});
      case Op::UnpackHalf: return call("unpack2x16float", withoutConstants()) + ".x";
      case Op::Call: return call(declarations_.function(value.name, value.type), x);
      case Op::Fetch: return fetch(value, x);
      case Op::SubgroupReduce:
        declarations_.directive("enable subgroups;");
        if (value.type == Bool) return call("subgroupAny", x);
        [[fallthrough]];
      default: return Printer::expression(value, x);
    }
  }

  /// The operand of an `If` or a `Loop`, in a form that WGSL knows to be uniform if it has to.
  std::string branchOperand(const Instruction& branch, const Texts& x) {
    if (!unproven_.contains(&branch)) return x[0];
    const std::string agreed =
        call(declarations_.function("agreed"), {operandAs(branch, x, 0, Int32), "local"});
    return variable("let", converted(agreed, Int32, operand(branch, 0).type));
  }

  std::string openLoop(const Instruction& loop, const Texts& x) {
    if (x.empty()) {
      open("loop ");
      return {};
    }
    const std::string limit = variable("let", branchOperand(loop, x));
    std::string counter = variable("var", "0i");
    open("loop ", concat("continuing { ", counter, "++; break if ", counter, " >= ", limit, "; } }"));
    return counter;
  }

  std::string statement(const Instruction& statement, const Texts& x) override {
    switch (statement.op) {
      case Op::Declare: return variable("var", x[0]);
      case Op::Put:
      case Op::AtomicAnd:
      case Op::AtomicOr: put(statement, x); return {};
      case Op::Barrier:
        line(statement.number == 1 ? "storageBarrier(); " : "", "workgroupBarrier();");
        return {};
      case Op::If: return Printer::statement(statement, {branchOperand(statement, x)});
      case Op::Loop: return openLoop(statement, x);
      default: return Printer::statement(statement, x);
    }
  }

  Declarations declarations_;
  std::set<const Instruction*> unproven_;
  std::set<std::string> parameters_{"@builtin(local_invocation_index) local: u32",
                                    "@builtin(workgroup_id) group: vec3<u32>"};
};

}  // namespace

std::string printWgsl(const shader::Shader& shader, const Target& target) {
  return WgslPrinter(shader, target).print();
}

}  // namespace kiln::webgpu
