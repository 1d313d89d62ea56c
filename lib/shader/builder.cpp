#include "lib/shader/builder.h"

#include <algorithm>
#include <utility>

#include "kiln/support/error.h"

namespace kiln::shader {
namespace {

using enum ElementType;

/// The small fields of an instruction, as one number.
uint64_t kindOf(const Instruction& instruction) {
  uint64_t kind = instruction.isExact ? 1 : 0;
  for (const auto field : {static_cast<int>(instruction.op), static_cast<int>(instruction.type.element),
                           instruction.type.width, static_cast<int>(instruction.opcode),
                           static_cast<int>(instruction.from), static_cast<int>(instruction.format)})
    kind = kind << 8U | static_cast<uint64_t>(field);
  return kind;
}

uint64_t hashOf(const Instruction& instruction) {
  uint64_t hash = 0;
  const auto mix = [&](uint64_t value) { hash = std::rotl((hash ^ value) * 0x9e3779b97f4a7c15U, 29); };
  mix(kindOf(instruction));
  mix(instruction.number);
  mix(instruction.literal.integer());
  mix(instruction.expr.isConstant() ? instruction.expr.constant() : instruction.expr.hash());
  if (!instruction.name.empty()) mix(std::hash<std::string>()(instruction.name));
  for (const Id operand : instruction.operands) mix(operand.index);
  return hash;
}

bool areEqual(const Instruction& first, const Instruction& second) {
  return kindOf(first) == kindOf(second) && first.operands == second.operands &&
         first.number == second.number && first.literal.integer() == second.literal.integer() &&
         first.expr == second.expr && first.name == second.name;
}

}  // namespace

Id Builder::add(Instruction instruction) {
  const Id id{static_cast<int32_t>(facts_.size())};
  if (instruction.op < Op::Read) {
    const auto [entry, isNew] = values_.emplace(hashOf(instruction), id);
    if (!isNew) {
      const Facts& earlier = facts_[entry->second.index];
      const bool mayHaveChanged = instruction.op >= Op::Load && earlier.memoryVersion != memoryVersion_ &&
                                  arrayOf(instruction.operands[0]).space != Array::Space::Source;
      if (blocks_[earlier.block].isOpen && !mayHaveChanged && areEqual((*this)[entry->second], instruction))
        return entry->second;
      entry->second = id;
    }
  }
  facts_.push_back({mayVary(instruction), openBlocks_.back(), memoryVersion_});
  if (instruction.op == Op::Bind) variableVaries_[instruction.name] = facts_.back().varies;
  if (isStatement(instruction.op)) noteStatement(instruction);
  shader_.code.push_back(std::move(instruction));
  return id;
}

bool Builder::mayVary(const Instruction& instruction) const {
  if (instruction.op == Op::Builtin) {
    const auto builtin = static_cast<Builtin>(instruction.number);
    return builtin == Builtin::LocalIndex || builtin == Builtin::Lane || builtin == Builtin::Subgroup ||
           builtin == Builtin::IsFirstLane;
  }
  if (instruction.op == Op::Function || (instruction.op == Op::Loop && instruction.operands.empty()))
    return true;
  // Inside a loop, a variable may hold what a later statement assigned to it in the trip before.
  if (instruction.op == Op::Read &&
      blocks_[facts_[instruction.operands[0].index].block].loopDepth < blocks_[openBlocks_.back()].loopDepth)
    return true;
  return varies(instruction.expr) ||
         std::ranges::any_of(instruction.operands, [&](Id operand) { return varies(operand); });
}

void Builder::noteStatement(const Instruction& statement) {
  const Op op = statement.op;
  const Block current = blocks_[openBlocks_.back()];
  if (op == Op::Assign && (current.varies || varies(statement.operands[1])))
    facts_[statement.operands[0].index].varies = true;
  if (writesMemory(op) || op == Op::Barrier || op == Op::Loop) ++memoryVersion_;
  if (op == Op::Else || op == Op::End) {
    blocks_[openBlocks_.back()].isOpen = false;
    openBlocks_.pop_back();
  }
  if (opensBlock(op) || op == Op::Else) {
    openBlocks_.push_back(static_cast<int32_t>(blocks_.size()));
    blocks_.push_back(
        {true, current.varies || facts_.back().varies, current.loopDepth + (op == Op::Loop ? 1 : 0)});
  }
}

bool Builder::varies(const Expr& expr) const {
  bool result = false;
  if (!expr.hasIndex()) return false;
  forEachVariable(
      expr, [&](const Atom& atom) { result = result || (atom.hasIndex && variableVaries_.at(atom.name)); });
  return result;
}

Id Builder::constant(ElementType type, Scalar value) {
  return add({.op = Op::Constant, .type = registerType(type), .literal = value});
}

Id Builder::zero(Type type) {
  const Id scalar = constant(type.element, {});
  return type.width == 1 ? scalar : vector(Ids(type.width, scalar));
}

Id Builder::builtin(Builtin builtin) {
  const ElementType type = builtin == Builtin::IsFirstLane  ? Bool
                           : builtin == Builtin::HiddenZero ? Uint32
                                                            : Int32;
  return add({.op = Op::Builtin, .type = type, .number = static_cast<int32_t>(builtin)});
}

Id Builder::apply(Opcode opcode, ElementType type, Ids operands, bool isExact) {
  const bool isTest = opcode == Opcode::IsNan || opcode >= Opcode::Equal;
  const Type result = isTest ? Type(Bool) : (*this)[operands[0]].type;
  return add({Op::Apply, result, std::move(operands), opcode, type, isTest ? Bool : type, isExact});
}

Id Builder::apply(Opcode opcode, Ids operands) {
  const ElementType type = (*this)[operands[0]].type.element;
  return apply(opcode, type, std::move(operands));
}

Id Builder::cast(Id value, ElementType from, ElementType to) {
  if (from == to || (to == Float32 && registerType(from) == Float32)) return value;
  // An index that is only wanted in 32 bits must not make the kernel need 64.
  const Instruction& source = (*this)[value];
  if (source.opcode == Opcode::Cast && source.from == Int32 && from == Int64 && source.format == Int64)
    return cast(source.operands[0], Int32, to);
  return add({Op::Apply, registerType(to), {value}, Opcode::Cast, from, to});
}

Id Builder::convert(Id value, ElementType to) {
  const ElementType from = (*this)[value].type.element;
  if ((*this)[value].op == Op::Constant && !isReal(from) && !isReal(to))
    return constant(to, castScalar((*this)[value].literal, from, to));
  return from == to ? value
                    : add({.op = Op::Convert, .type = to, .operands = {value}, .from = from, .format = to});
}

Id Builder::bitcast(Id value, Type to) {
  return add({Op::Apply,
              {registerType(to.element), to.width},
              {value},
              Opcode::Bitcast,
              (*this)[value].type.element,
              to.element});
}

Id Builder::select(Id condition, Id whenTrue, Id whenFalse) {
  if (!condition) return whenTrue;
  const Type type = (*this)[whenTrue].type;
  return add({Op::Apply, type, {condition, whenTrue, whenFalse}, Opcode::Select, Bool, type.element});
}

Id Builder::both(Id first, Id second) {
  if (!first || !second || first == second) return first ? first : second;
  return apply(Opcode::And, {first, second});
}

Id Builder::vector(Ids components) {
  const Type type((*this)[components[0]].type.element, static_cast<int>(components.size()));
  return type.width == 1 ? components[0] : add({Op::Vector, type, std::move(components)});
}

Id Builder::component(Id vector, int number) {
  return add(
      {.op = Op::Component, .type = (*this)[vector].type.element, .operands = {vector}, .number = number});
}

Id Builder::call(std::string function, Type result, Ids arguments) {
  return add({.op = Op::Call, .type = result, .operands = std::move(arguments), .name = std::move(function)});
}

Id Builder::index(const Expr& expr) {
  return expr.isConstant() ? integer(expr.constant()) : add({.op = Op::Index, .expr = expr});
}

Id Builder::longIndex(const Expr& expr) {
  if (expr.range().low >= INT32_MIN && expr.range().high <= INT32_MAX) return cast(index(expr), Int32, Int64);
  return add({.op = Op::Index, .type = Int64, .expr = expr});
}

Id Builder::condition(const Indices& nonNegative) {
  Id result;
  for (const Expr& test : nonNegative) {
    if (!provablyNonNegative(test))
      result = both(result, add({.op = Op::NonNegative, .type = Bool, .expr = test}));
  }
  return result;
}

Expr Builder::bind(Id value, const Expr& count) {
  if (count == 1) return 0;
  std::string name = concat('v', value.index);
  add({.op = Op::Bind, .operands = {value}, .name = name});
  return Expr::index(std::move(name), count);
}

Expr Builder::localIndex(int64_t workgroupSize) {
  if (shader_.workgroupSize == 0) {
    shader_.workgroupSize = workgroupSize;
    add({.op = Op::Bind,
         .operands = {builtin(target_.isSimd() ? Builtin::Lane : Builtin::LocalIndex)},
         .name = localName});
  }
  if (shader_.workgroupSize != workgroupSize) throw InternalError("a shader has workgroups of two sizes");
  return Expr::index(localName, workgroupSize);
}

int Builder::addArray(Array array) {
  shader_.arrays.push_back(std::move(array));
  return static_cast<int>(shader_.arrays.size()) - 1;
}

Id Builder::load(Id array, ElementType type, const Expr& offset, Id guard, Id isUseful) {
  return add({.op = Op::Load,
              .type = registerType(type),
              .operands = {array, guard, isUseful},
              .format = type,
              .expr = offset});
}

void Builder::store(Id array, const Expr& offset, Id value, Id condition, std::optional<ElementType> type) {
  add({.op = Op::Store,
       .type = (*this)[value].type,
       .operands = {array, condition, value},
       .format = type.value_or(arrayOf(array).type),
       .expr = offset});
}

Id Builder::scratchArray(ElementType type, int64_t count) {
  if (!scratchArrays_.contains(type)) scratchArrays_[type] = addArray({Array::Space::Shared, type});
  Expr& held = shader_.arrays[scratchArrays_[type]].count;
  held = max(held, count);
  return array(scratchArrays_[type]);
}

Id Builder::loadShared(Id array, const Expr& offset, int width) {
  const ElementType type = arrayOf(array).type;
  return add({.op = Op::Fetch,
              .type = {registerType(type), width},
              .operands = {array, index(offset)},
              .format = type});
}

void Builder::storeShared(Id array, const Expr& offset, Id value) {
  add({.op = Op::Put,
       .type = (*this)[value].type,
       .operands = {array, index(offset), value},
       .format = arrayOf(array).type});
}

void Builder::when(Id condition, const Body& body, const Body& otherwise) {
  if (!condition) return body();
  block({.op = Op::If, .operands = {condition}}, [&](Id) {
    body();
    if (!otherwise) return;
    add({.op = Op::Else});
    otherwise();
  });
}

void Builder::block(Instruction opening, const std::function<void(Id)>& body) {
  body(add(std::move(opening)));
  add({.op = Op::End});
}

void Builder::closing(const Body& body) {
  const size_t depth = openBlocks_.size();
  body();
  while (openBlocks_.size() > depth) add({.op = Op::End});
}

void rewrite(Shader& shader, const Target& target, const Rule& rule) {
  std::deque<Instruction> old = std::exchange(shader.code, {});
  Builder builder(shader, target);
  Ids replacements;
  for (; !old.empty(); old.pop_front()) {
    Instruction& instruction = old.front();
    for (Id& operand : instruction.operands) {
      if (operand) operand = replacements[operand.index];
    }
    std::optional<Id> replacement = rule(builder, instruction);
    if (!replacement) replacement = builder.add(std::move(instruction));
    replacements.push_back(*replacement);
  }
}

}  // namespace kiln::shader
