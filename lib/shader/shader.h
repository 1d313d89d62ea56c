// The shader IR: one compute shader as a list of typed instructions, in the order in which they run.
// Schedules write it, passes lower it to what the device has, and a back end prints it.
#pragma once

#include <array>
#include <deque>

#include "kiln/kernel/value.h"
#include "lib/plan/target.h"

namespace kiln::shader {

/// How many adjacent elements a GPU loads or stores at once.
inline constexpr int quad = 4;
/// How many float16 elements such a load holds, when it is of four words.
inline constexpr int halvesInQuad = 2 * quad;
/// Tiles for cooperative matrices are multiples of this in rows, columns and depth.
inline constexpr int64_t matrixSide = 16;

/// The type of a value: a scalar, or a vector of `width`.
struct Type {
  Type(ElementType element = ElementType::Int32, int width = 1)  // NOLINT(google-explicit-constructor)
      : element(element), width(width) {}
  bool operator==(const Type&) const = default;

  ElementType element;
  int width;
};

/// The type that holds an element while it is computed with. Anything smaller than 32 bits takes 32, but
/// bool.
ElementType registerType(ElementType type);

/// The value of an instruction, by its place in the list. An absent condition means "true".
struct Id {
  int32_t index = -1;

  explicit operator bool() const { return index >= 0; }
  bool operator==(const Id&) const = default;
};
using Ids = std::vector<Id>;

enum class Builtin : uint8_t {
  LocalIndex,  ///< within the workgroup
  Lane,        ///< within the subgroup
  GroupX,
  GroupY,
  GroupCountX,
  Subgroup,
  SubgroupCount,
  IsFirstLane,
  HiddenZero,  ///< a uint32 0 that the driver's compiler cannot see through
};

/// The operands are in brackets. Instructions marked "high" are replaced by passes, so no printer sees them.
enum class Op : uint8_t {
  // Values that depend only on their operands. Equal ones are computed once.
  Constant,     ///< `literal`
  Builtin,      ///< `number` is a `Builtin`
  Array,        ///< `number` is its place in `Shader::arrays`
  Address,      ///< of [array], as an int64
  Size,         ///< `number` is its place in `Shader::sizes`
  TableSize,    ///< `number` is its place in `Shader::table`
  Bind,         ///< high: gives [int32] the `name` of an index or a size, for expressions to refer to
  Index,        ///< high: the value of `expr`
  NonNegative,  ///< high: whether `expr` >= 0
  Apply,        ///< `opcode` of the kernel IR, on operands of type `from`, with a result of type `format`
  Convert,      ///< the device's own conversion of [value]
  Fma,          ///< [a, b, c], as a * b + c
  DotProduct,   ///< of the four signed bytes of two int32
  FastMax,      ///< of two floats; the result is unspecified if one is NaN
  Modulo,       ///< of two uint32
  ExtractBits,  ///< [word, first bit, count], sign-extended if the word is signed
  InsertBits,   ///< [word, bits, first bit, count]
  UnpackHalf,   ///< the float that the low half of [uint32] encodes
  Vector,       ///< of [components...]
  Component,    ///< `number` of [vector]
  Call,         ///< the function `name` of the back end's library
  // Reads of memory, whose elements are of type `format`. Equal ones are shared until the memory may change.
  Load,   ///< high: [array, guard, isUseful] at the offset `expr`; see `Builder::load`
  Fetch,  ///< [array, index], from the array's binding `number`
  Peek,   ///< [array, address]
  // Values that are computed each time.
  Read,            ///< the current value of [variable]
  SubgroupReduce,  ///< [value] of all lanes, combined with `opcode`
  ShuffleXor,      ///< [value, mask]: the value of the lane whose number differs by the mask
  PluginCode,      ///< the function whose body is `name`, at [index]
  // Statements
  Declare,  ///< a variable that starts as [value]
  Assign,   ///< [variable, value]
  Store,    ///< high: [array, condition, values...] at the offset `expr`
  Put,      ///< [array, index, value], like `Fetch`
  AtomicAnd,
  AtomicOr,
  Poke,     ///< [array, address, value], like `Peek`
  Barrier,  ///< for the workgroup and its shared memory; with a `number` of 1, for the result too
  // The matrix instructions work on a shared array of uint32, and count its places in vectors of four.
  MatrixClear,     ///< [rows, columns]: a tile of float32 sums, held in cooperative matrices
  MatrixMultiply,  ///< [sums, array, pitch, depth]: the array has a line of float16 for each row, then each
                   ///< column
  MatrixStore,     ///< [sums, array, pitch, first row, row count]: writes those rows from the array's start
  PluginArray,     ///< the int array `name` of [elements...], for a plugin's code to read
  KeepInStep,      ///< a hint that [variables...] should be updated together
  Nothing,
  Break,
  Return,  ///< from the shader, or with [value] from a function
  // Blocks, each closed by `End`. What a block computes cannot be used after it.
  If,        ///< [condition]; it may have an `Else`
  Loop,      ///< [count] times and at least once, or with no operand until `Break`; its value is the counter
  Apart,     ///< a hint that the block should be compiled apart from what comes before it
  Function,  ///< `name`, for a plugin's code to call; its value is the int32 argument
  Else,
  End,
};

inline bool isStatement(Op op) { return op >= Op::Declare; }
inline bool opensBlock(Op op) { return op >= Op::If && op <= Op::Function; }
inline bool writesMemory(Op op) { return (op >= Op::Store && op <= Op::Poke) || op == Op::MatrixStore; }

struct Instruction {
  Op op = Op::Nothing;
  Type type{};  ///< of its value, or of what it writes
  Ids operands{};
  Opcode opcode = Opcode::Constant;
  ElementType from = ElementType::Int32;
  ElementType format = ElementType::Int32;
  /// It is float arithmetic that the graph wrote, so it must not be regrouped or approximated.
  bool isExact = false;
  int32_t number = 0;
  Scalar literal{};
  Expr expr{};
  std::string name{};
};

/// Memory that a shader reads or writes.
struct Array {
  enum class Space : uint8_t {
    Source,
    Result,
    Shared,
    Zeros,  ///< where a guarded load through an address is sent
    Sizes,  ///< holds `Shader::table`
  };
  Space space = Space::Source;
  ElementType type = ElementType::Float32;
  Expr count{};
  bool isPool = false;     ///< it holds several tensors, of any types
  bool isPinned = false;   ///< it may be in the application's own buffer
  bool isUpdated = false;  ///< a result that the shader also reads

  Expr bytes() const { return count * byteSize(type); }
  /// An array of a static size is split where it is larger than one binding may be.
  int64_t bindingCount(const BindingLimits& limits) const;
};

inline constexpr int64_t zeroPageElements = 1024;
inline constexpr int64_t zeroPageBytes = 8 * zeroPageElements;

/// No name from the model enters a shader, so its text needs no escaping, and equal kernels have equal text.
struct Shader {
  std::deque<Instruction> code;
  std::vector<Array> arrays;
  int64_t workgroupSize = 0;
  std::array<Expr, 3> grid;
  /// One workgroup does the work of all, and reads what it has written to the result.
  bool isSerial = false;

  // Passes fill in the rest.
  std::vector<Expr> sizes;   ///< the int32 push constants
  std::vector<Expr> table;   ///< the sizes that are in a buffer instead
  bool pairsWords = false;   ///< it has no 64-bit integers
  bool bindsResult = false;  ///< it uses addresses, but also takes its result as a binding

  /// The places of the arrays that the runtime passes, in the order of the arguments. The table of sizes
  /// is first, and the result is last.
  std::vector<int> arguments() const;
  /// How many bindings the arguments before the array take.
  int64_t firstBinding(int array, const BindingLimits& limits) const;
  int64_t pushConstantBytes(const Target& target) const;
};

}  // namespace kiln::shader
