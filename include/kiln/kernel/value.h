// The kernel IR: the value of one element of a tensor, as a pure function of its position.
#pragma once

#include "kiln/expr/shape.h"
#include "kiln/support/scalar.h"

namespace kiln {

struct Stage;
struct Node;

/// These numbers are part of the keys in tuning files, so new opcodes go at the end.
enum class Opcode : uint8_t {
  Constant,  ///< `literal`
  Index,     ///< `indices[0]` as an int64
  Load,      ///< `stage` at `indices`
  Guard,     ///< `operands[0]` if all `indices` are >= 0, else `operands[1]`; only that one is evaluated
  Lookup,    ///< `operands[1]`, with the variable `indices[0]` set to `operands[0]` clamped to its range
  Reduce,    ///< `operands[0]` folded with `combiner` over the variables `indices`
  Search,    ///< the first value of the variable `indices[0]` where `operands[0]` holds, else its loop size
  Scatter,   ///< see `scatter`; a stage's entire body
  /// A plugin's shader text, in `source`. It reads the whole of each stage that `operands` load, and is a
  /// stage's entire body.
  PluginCode,
  Cast,
  Bitcast,  ///< between a float and the unsigned integer of its size, or uint32 to a low-precision float
  Select,
  // One operand
  Neg,
  Abs,
  Not,
  IsNan,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Erf,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  // Two operands of one type. Div truncates integers, and Remainder has the dividend's sign. Min and Max
  // propagate NaN. And, Or, Xor and Not are logical on bool and bitwise on integers.
  Add,
  Sub,
  Mul,
  Div,
  Remainder,
  Pow,
  Min,
  Max,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,
  Less,
  LessEqual,
  While,              ///< see `foldWhile`; the operands are the condition, the term and the initial value
  Glsl = PluginCode,  ///< an older name
};

/// A shared, immutable node. Values with the same node are computed once.
class Value {
 public:
  Value() = default;
  explicit Value(Node node);
  const Node* operator->() const { return node_.get(); }
  const Node* get() const { return node_.get(); }
  explicit operator bool() const { return node_ != nullptr; }
  ElementType type() const;

 private:
  std::shared_ptr<const Node> node_;
};

struct Node {
  Opcode opcode = Opcode::Constant;
  ElementType type = ElementType::Float32;
  std::vector<Value> operands{};
  Indices indices{};
  const Stage* stage = nullptr;
  Scalar literal{};
  Opcode combiner = Opcode::Add;
  bool isContraction = false;  ///< the reduction was made by `contract`
  /// The 16-bit float type that the result is rounded to, because fusion removed a tensor of that type.
  std::optional<ElementType> roundedTo{};
  size_t orderedCount = 0;  ///< how many of a scatter's last variables are walked in order
  std::string source{};
};

// The builders throw InputError on an unsuitable type, since types come from the model. Whatever produces a
// 16-bit float converts it to float32, so no operand has a 16-bit float type.

Value literal(ElementType type, Scalar value);
Value number(ElementType type, double value);
Value indexValue(const Expr& index);
/// The entry of a short list at `position`, as an int64.
Value elementOf(const std::vector<Expr>& list, const Expr& position);
Value cast(const Value& value, ElementType type);
Value select(const Value& condition, const Value& whenTrue, const Value& whenFalse);
Value guard(Indices nonNegative, const Value& whenTrue, const Value& whenFalse);
Value lookup(const Value& position, const Expr& variable, const Value& body);
Value reduce(Opcode combiner, Indices variables, const Value& body);
/// Finds by binary search the first value of `variable` for which `holds` is true, as an int32. Once `holds`
/// is true it must stay true as the variable grows.
Value search(const Expr& variable, const Value& holds);
/// Combines `initial` with `term` at each value of `variable` in turn, and stops before the first at which
/// `holds` is false. Unlike a reduction's, its work depends on the data, and one invocation does all of it.
Value foldWhile(const Expr& variable, const Value& holds, Opcode combiner, const Value& initial,
                const Value& term);
/// An operand that refers to a whole pinned stage, for a body that does its own indexing.
Value wholeStage(const Stage& stage);
/// The contents of `base`, which must be pinned, with `update` written at the row-major int32 `offset` for
/// each position of `parallel` and `ordered`. A negative offset is skipped. With a `combiner`, the update is
/// combined with the existing element, and two positions may share an offset only if they differ in `ordered`
/// alone.
Value scatter(const Stage& base, const Indices& parallel, const Indices& ordered, const Value& offset,
              const Value& update, std::optional<Opcode> combiner);
/// A scatter that writes every element exactly once, and so needs no base.
Value permutation(const Indices& variables, const Value& offset, const Value& update);
Value bitcast(const Value& value, ElementType type);
/// A contraction: the sum of `left * right` over `variables`, as in a matmul, marked as worth a tiled
/// schedule. `right` is the operand that is usually a weight.
Value contract(Indices variables, const Value& left, const Value& right);
Value apply(Opcode opcode, const Value& operand);
Value apply(Opcode opcode, const Value& left, const Value& right);

/// The guard conditions for `0 <= position < shape`.
Indices inside(const Indices& position, const Shape& shape);
/// The result of an empty reduction.
Scalar identityOf(Opcode combiner, ElementType type);

/// Either a value or a plain number. A number takes the type of the other operand.
class Operand {
 public:
  Operand(Value value) : value_(std::move(value)) {}  // NOLINT(google-explicit-constructor)
  Operand(double constant) : constant_(constant) {}   // NOLINT(google-explicit-constructor)
  Value beside(const Operand& other) const {
    return value_ ? value_ : number(other.value_.type(), constant_);
  }

 private:
  Value value_;
  double constant_ = 0;
};

Value operator+(const Operand& left, const Operand& right);
Value operator-(const Operand& left, const Operand& right);
Value operator*(const Operand& left, const Operand& right);
Value operator/(const Operand& left, const Operand& right);
Value less(const Operand& left, const Operand& right);
Value lessEqual(const Operand& left, const Operand& right);
Value equal(const Operand& left, const Operand& right);
Value where(const Value& condition, const Operand& whenTrue, const Operand& whenFalse);
/// Propagates NaN, and gives `high` if `low` is above `high`.
Value clip(const Value& value, const Operand& low, const Operand& high);

inline Value operator-(const Value& operand) { return apply(Opcode::Neg, operand); }
inline Value abs(const Value& operand) { return apply(Opcode::Abs, operand); }
inline Value exp(const Value& operand) { return apply(Opcode::Exp, operand); }
inline Value log(const Value& operand) { return apply(Opcode::Log, operand); }
inline Value sqrt(const Value& operand) { return apply(Opcode::Sqrt, operand); }

}  // namespace kiln
