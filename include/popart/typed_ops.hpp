// The operator classes. Each is also reached by PopART's own header, such as <popart/op/relu.hpp>.
#pragma once

#include <popart/op.hpp>

namespace popart {

struct ElementWiseUnaryOp : Op {
  using Op::Op;
  static InIndex getInIndex() { return 0; }
  static OutIndex getOutIndex() { return 0; }
};

struct ElementWiseBinaryOp : Op {
  using Op::Op;
  static InIndex getArg0InIndex() { return 0; }
  static InIndex getArg1InIndex() { return 1; }
  static OutIndex getOutIndex() { return 0; }
};

struct MatMulOp : Op {
  using Op::Op;
  static InIndex getLhsInIndex() { return 0; }
  static InIndex getRhsInIndex() { return 1; }
  static OutIndex getOutIndex() { return 0; }
};

struct ConvOp : Op {
  using Op::Op;
  static InIndex getDataInIndex() { return 0; }
  static InIndex getWeightsInIndex() { return 1; }
  static OutIndex getOutIndex() { return 0; }
};

struct AbsOp : ElementWiseUnaryOp {
  using ElementWiseUnaryOp::ElementWiseUnaryOp;
};
struct ExpOp : ElementWiseUnaryOp {
  using ElementWiseUnaryOp::ElementWiseUnaryOp;
};
struct IdentityOp : ElementWiseUnaryOp {
  using ElementWiseUnaryOp::ElementWiseUnaryOp;
};
struct LogOp : ElementWiseUnaryOp {
  using ElementWiseUnaryOp::ElementWiseUnaryOp;
};
struct NegateOp : ElementWiseUnaryOp {
  using ElementWiseUnaryOp::ElementWiseUnaryOp;
};
struct ReciprocalOp : ElementWiseUnaryOp {
  using ElementWiseUnaryOp::ElementWiseUnaryOp;
};
struct ReluOp : ElementWiseUnaryOp {
  using ElementWiseUnaryOp::ElementWiseUnaryOp;
};
struct SigmoidOp : ElementWiseUnaryOp {
  using ElementWiseUnaryOp::ElementWiseUnaryOp;
};
struct SqrtOp : ElementWiseUnaryOp {
  using ElementWiseUnaryOp::ElementWiseUnaryOp;
};
struct TanhOp : ElementWiseUnaryOp {
  using ElementWiseUnaryOp::ElementWiseUnaryOp;
};
struct AddOp : ElementWiseBinaryOp {
  using ElementWiseBinaryOp::ElementWiseBinaryOp;
};
struct DivOp : ElementWiseBinaryOp {
  using ElementWiseBinaryOp::ElementWiseBinaryOp;
};
struct MulOp : ElementWiseBinaryOp {
  using ElementWiseBinaryOp::ElementWiseBinaryOp;
};
struct PowOp : ElementWiseBinaryOp {
  using ElementWiseBinaryOp::ElementWiseBinaryOp;
};
struct SubtractOp : ElementWiseBinaryOp {
  using ElementWiseBinaryOp::ElementWiseBinaryOp;
};

}  // namespace popart
