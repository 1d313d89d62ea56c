// Writes a shader, one instruction after another.
#pragma once

#include <unordered_map>

#include "lib/shader/shader.h"

namespace kiln::shader {

/// A mutable variable. `Builder::read` gives its current value.
struct Variable {
  Id id;
};

/// Asking again for a value that is already in scope gives the earlier one, which is how the elements of a
/// tile come to share their loads. The builder also tracks which values may differ between invocations.
class Builder {
 public:
  using Body = std::function<void()>;

  /// Appends to `shader`, whose code must be empty.
  Builder(Shader& shader, const Target& target) : shader_(shader), target_(target) {}
  Shader& shader() { return shader_; }
  const Target& target() const { return target_; }

  Id add(Instruction instruction);
  const Instruction& operator[](Id id) const { return shader_.code[id.index]; }
  /// Whether it may differ between the invocations of a workgroup.
  bool varies(Id id) const { return id && facts_[id.index].varies; }
  bool varies(const Expr& expr) const;

  Id constant(ElementType type, Scalar value);
  Id integer(int64_t value) { return constant(ElementType::Int32, Scalar::ofInteger(value)); }
  Id word(int64_t value) { return constant(ElementType::Uint32, Scalar::ofInteger(value)); }
  Id floating(double value) { return constant(ElementType::Float32, Scalar::ofReal(value)); }
  Id zero(Type type);
  Id builtin(Builtin builtin);

  /// An operation of the kernel IR on operands of `type`, which may be smaller than their registers.
  Id apply(Opcode opcode, ElementType type, Ids operands, bool isExact = false);
  /// The same, in the type of the first operand.
  Id apply(Opcode opcode, Ids operands);
  /// ONNX's Cast.
  Id cast(Id value, ElementType from, ElementType to);
  Id convert(Id value, ElementType to);
  Id bitcast(Id value, Type to);
  /// Chooses without branching.
  Id select(Id condition, Id whenTrue, Id whenFalse);
  Id both(Id first, Id second);
  Id vector(Ids components);
  Id component(Id vector, int number);
  Id call(std::string function, Type result, Ids arguments);

  /// The value of an expression in sizes and in variables from `bind`.
  Id index(const Expr& expr);
  /// The same as an int64, for an expression that may not fit 32 bits.
  Id longIndex(const Expr& expr);
  /// Whether all the expressions are non-negative. It is absent if that is certain.
  Id condition(const Indices& nonNegative);
  /// A variable for expressions, from an int32 value that is in [0, count).
  Expr bind(Id value, const Expr& count);
  /// The variable for this invocation's index in its workgroup. On a SIMD target it is the lane.
  Expr localIndex(int64_t workgroupSize);
  /// The lane on a SIMD target, and otherwise 0.
  Expr lane() const { return Expr::index(localName, target_.simdWidth); }
  static constexpr const char* localName = "local";

  /// Adds an array to the shader, and returns its place.
  int addArray(Array array);
  Id array(int place) { return add({.op = Op::Array, .number = place}); }
  const Array& arrayOf(Id array) const { return shader_.arrays[(*this)[array].number]; }
  Id sharedArray(ElementType type, int64_t count) {
    return array(addArray({Array::Space::Shared, type, count}));
  }
  /// The same, but every call for one type gives the same array. Its users must keep apart by barriers.
  Id scratchArray(ElementType type, int64_t count);
  /// An element of a tensor. Where `guard` is false the offset may be anything, and the result is 0. Where
  /// `isUseful` is false the offset and the result may both be anything; it is never false in the first lane.
  Id load(Id array, ElementType type, const Expr& offset, Id guard = {}, Id isUseful = {});
  /// Only a store to a pool needs the `type`.
  void store(Id array, const Expr& offset, Id value, Id condition = {}, std::optional<ElementType> type = {});
  /// A shared array is accessed with one width only, and its offsets count vectors of that width.
  Id loadShared(Id array, const Expr& offset, int width = 1);
  void storeShared(Id array, const Expr& offset, Id value);
  void barrier() { add({.op = Op::Barrier}); }

  Variable declare(Id initial) { return {add({Op::Declare, (*this)[initial].type, {initial}})}; }
  Id read(Variable variable) { return add({Op::Read, (*this)[variable.id].type, {variable.id}}); }
  void assign(Variable variable, Id value) { add({.op = Op::Assign, .operands = {variable.id, value}}); }

  void when(Id condition, const Body& body, const Body& otherwise = {});
  /// Any other block. `body` is given the value of the instruction that opens it.
  void block(Instruction opening, const std::function<void(Id)>& body);
  /// Runs `body`, and then ends the blocks that it has left open.
  void closing(const Body& body);

 private:
  struct Facts {
    bool varies;
    int32_t block;
    int32_t memoryVersion;
  };
  struct Block {
    bool isOpen;
    bool varies;  ///< only some invocations may be running it
    int32_t loopDepth;
  };

  bool mayVary(const Instruction& instruction) const;
  void noteStatement(const Instruction& statement);

  Shader& shader_;
  const Target& target_;
  std::vector<Facts> facts_;  ///< for each instruction
  std::vector<Block> blocks_{{true, false, 0}};
  std::vector<int32_t> openBlocks_{0};
  int32_t memoryVersion_ = 0;
  std::unordered_map<uint64_t, Id> values_;  ///< by hash
  std::unordered_map<std::string, bool> variableVaries_;
  std::unordered_map<ElementType, int> scratchArrays_;
};

/// Gives what replaces an instruction, or nothing to keep it. The operands already refer to the new code.
using Rule = std::function<std::optional<Id>(Builder&, Instruction&)>;
/// Writes the shader's code again through `rule`. Every pass but the simplest is one call of this.
void rewrite(Shader& shader, const Target& target, const Rule& rule);

}  // namespace kiln::shader
