// Random operators. Each number is a hash of the seed, of how often the operator has run and of its position,
// so a context repeats its sequence on every device. An operator with no seed takes one from its place in the
// model.
#include <bit>
#include <numbers>

#include "lib/ops/passes.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

/// The finaliser of MurmurHash3: every bit of the input reaches every bit of the result.
Value scrambled(Value bits) {
  const auto folded = [&](int shift) {
    return apply(Xor, bits, apply(ShiftRight, bits, number(Uint32, shift)));
  };
  bits = folded(16) * 0x85ebca6b;
  bits = folded(13) * 0xc2b2ae35;
  return folded(16);
}

class Stream {
 public:
  explicit Stream(OpBuilder& op) {
    auto seed = static_cast<uint32_t>(op.op().id() + 0x9e3779b9);
    if (op.attributes().contains("seed")) {
      const auto* whole = std::get_if<int64_t>(&op.attributes().at("seed"));
      seed =
          whole ? static_cast<uint32_t>(*whole) : std::bit_cast<uint32_t>(op.attributes().get<float>("seed"));
    }
    key_ = scrambled(scrambled(number(Uint32, seed)) + countAs(Uint32, op.countDraws()));
  }

  /// From 0 up to but not including 1. Each `part` is independent of the others.
  Value uniform(const Indices& at, const Shape& shape, int part = 0) const {
    const Value place = scrambled(countAs(Uint32, flatten(at, shape)) + key_);
    const Value bits = scrambled(apply(Xor, place, scrambled(key_ + (1 + part))));
    return cast(apply(ShiftRight, bits, number(Uint32, 8)), Float32) * 0x1p-24;
  }

 private:
  Value key_;
};

void draw(OpBuilder& op, bool isNormal) {
  const Attributes& attributes = op.attributes();
  const Shape shape = op.hasInput(0) ? op.input(0).shape : toShape(attributes.get<Integers>("shape"));
  const ElementType type = typeAttribute(op, "dtype", op.hasInput(0) ? op.input(0).type : Float32);
  if (!isReal(type)) throw InputError("it cannot draw ", type, " numbers; give it a float dtype");
  const Stream stream(op);
  op.output(type, shape, [&](const Indices& at) {
    const Value unit = stream.uniform(at, shape);
    const double low = attributes.real("low", 0);
    if (!isNormal) return cast(low + unit * (attributes.real("high", 1) - low), type);
    // The Box-Muller transform.
    const Value wave = apply(Cos, (2 * stream.uniform(at, shape, 1) - 1) * std::numbers::pi);
    return cast(attributes.real("mean", 0) + sqrt(-2 * log(1 - unit)) * wave * attributes.real("scale", 1),
                type);
  });
}

void bernoulli(OpBuilder& op) {
  const Stage& chances = op.input(0);
  const ElementType type = typeAttribute(op, "dtype", chances.type);
  const Stream stream(op);
  op.output(type, chances.shape, [&](const Indices& at) {
    return cast(less(stream.uniform(at, chances.shape), cast(chances(at), Float32)), type);
  });
}

void multinomial(OpBuilder& op) {
  const Stage& logits = op.input(0, 2, 2);
  const Expr& classes = logits.shape[1];
  op.require(classes - 1, "it needs at least one class");
  const Stage& sums = foldPrefixes(op, softmaxAlong(op, castStage(op, logits, Float32), 1), 1, Add);
  const ElementType type = typeAttribute(op, "dtype", Int32);
  const Shape shape{logits.shape[0], op.attributes().integer("sample_size", 1)};
  const Stream stream(op);
  op.output(type, shape, [&](const Indices& at) {
    const Expr trial = op.program().index(classes);
    const Value found =
        search(trial, less(stream.uniform(at, shape) * sums({at[0], classes - 1}), sums({at[0], trial})));
    return cast(apply(Min, found, asInt32(classes - 1)), type);
  });
}

void dropout(OpBuilder& op) {
  const Stage& x = op.input(0);
  if (!op.hasInput(2) || isFilledWith(op.op().input(2), 0) || isFilledWith(op.op().input(1), 0)) {
    op.setOutput(0, x);
    op.setOutput(1, op.compute(Bool, x.shape, [](const Indices&) { return number(Bool, 1); }));
    return;
  }
  const Value ratio =
      where(scalarInput(op, 2), op.hasInput(1) ? cast(scalarInput(op, 1), Float32) : number(Float32, 0.5), 0);
  const Stream stream(op);
  const Stage& mask = op.compute(
      Bool, x.shape, [&](const Indices& at) { return lessEqual(ratio, stream.uniform(at, x.shape)); });
  op.output(x.type, x.shape, [&](const Indices& at) {
    return where(mask(at), x(at) / cast(1 - ratio, arithmeticType(x.type)), 0);
  });
  op.setOutput(1, mask);
}

}  // namespace

void registerRandom() {
  registerOp("Bernoulli", bernoulli);
  registerOp("Dropout", dropout);
  registerOp("Multinomial", multinomial);
  for (const std::string suffix : {"", "Like"}) {
    registerOp("RandomNormal" + suffix, [](OpBuilder& op) { draw(op, true); });
    registerOp("RandomUniform" + suffix, [](OpBuilder& op) { draw(op, false); });
  }

  registerGradient("Dropout", [](Backward& b) {
    if (b.op.isRandom()) throw InputError("it is in training mode; export the model in evaluation mode");
    return b.index == 0 ? b.dy : b.filledLike(b.x, 0);
  });
}

}  // namespace kiln::ops
