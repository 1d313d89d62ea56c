// The kernel IR: the value of one element of a tensor, as a pure function of its position.
#pragma once

#include "kiln/expr/shape.h"
#include "kiln/support/scalar.h"

namespace kiln {

struct Stage;
struct Node;

enum class Opcode : uint8_t {
  Constant,  ///< `literal`
  Index,     ///< `indices[0]` as an int64
  Load,      ///< `stage` at `indices`
  Guard,     ///< `operands[0]` if no `indices` is negative, else `operands[1]`; the other is not evaluated
  Lookup,    ///< `operands[1]`, with the variable `indices[0]` set to `operands[0]` clamped to its extent
  Reduce,    ///< `operands[0]` folded with `combiner` over the variables `indices`
  Search,    ///< the first value of the variable `indices[0]` from which `operands[0]` holds, or its extent
  Scatter,   ///< see `scatter`; a stage's entire body
  Glsl,      ///< `source`, which reads the whole of each stage that `operands` load; a stage's entire body
  Cast,
  Bitcast,  ///< between a real and the unsigned integer of its size, or from a uint32 to a narrow real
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
  // keep NaN. And, Or, Xor and Not are logical on bool and bitwise on integers.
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
  /// The 16-bit float that the result is rounded to, in place of a tensor that fusion removed.
  std::optional<ElementType> roundedTo{};
  size_t orderedCount = 0;  ///< how many of a scatter's last variables are walked in order
  std::string source{};
};

// The builders throw InputError on a type that does not fit, since types come from the model.
// A 16-bit real is widened to float32 by whatever makes it, so no operand has such a type.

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
/// A binary search, as an int32. Once `holds` is true it must stay so as the variable grows.
Value search(const Expr& variable, const Value& holds);
/// An operand that stands for all of a pinned stage, for a body that finds the elements itself.
Value wholeStage(const Stage& stage);
/// The whole of `base`, which must be pinned, with `update` put at the row-major int32 `offset` for each
/// position of `parallel` and `ordered`. A negative offset is skipped. With a `combiner` the update is folded
/// into what is there, and only positions that differ in `ordered` alone may meet.
Value scatter(const Stage& base, const Indices& parallel, const Indices& ordered, const Value& offset,
              const Value& update, std::optional<Opcode> combiner);
Value bitcast(const Value& value, ElementType type);
/// A sum of products that deserves a tiled schedule. `right` is the operand that is usually a weight.
Value contract(Indices variables, const Value& left, const Value& right);
Value apply(Opcode opcode, const Value& operand);
Value apply(Opcode opcode, const Value& left, const Value& right);

/// The guard conditions for `0 <= position < shape`.
Indices inside(const Indices& position, const Shape& shape);
/// The result of an empty reduction.
Scalar identityOf(Opcode combiner, ElementType type);

/// A value or a number, which takes the type of the operand beside it.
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
/// Keeps NaN, and gives `high` if the bounds cross.
Value clip(const Value& value, const Operand& low, const Operand& high);

inline Value operator-(const Value& operand) { return apply(Opcode::Neg, operand); }
inline Value abs(const Value& operand) { return apply(Opcode::Abs, operand); }
inline Value exp(const Value& operand) { return apply(Opcode::Exp, operand); }
inline Value log(const Value& operand) { return apply(Opcode::Log, operand); }
inline Value sqrt(const Value& operand) { return apply(Opcode::Sqrt, operand); }

}  // namespace kiln
