// Fourier transforms, as sums over every sample, and the mel filters.
#include <numbers>

#include "lib/ops/common.h"

namespace kiln::ops {
namespace {

using enum Opcode;

/// The cosine and the sine of each fraction of a turn. Angles are first brought near the closest quarter
/// turn, which keeps them accurate and makes the zeros exact.
const Stage& unitCircle(OpBuilder& op, ElementType type, const Expr& length) {
  return op.compute(type, {length, 2}, [&](const Indices& at) {
    const Expr quarters = floorDiv(8 * at[0] + length, 2 * length);
    const Value angle =
        countAs(type, 4 * at[0] - quarters * length) / countAs(type, length) * (std::numbers::pi / 2);
    const Expr quadrant = mod(quarters + 3 * at[1], 4);
    const Value wave = select(equal(asInt32(mod(quadrant, 2)), 0), apply(Cos, angle), apply(Sin, angle));
    return select(less(asInt32(mod(quadrant + 1, 4)), 2), wave, -wave);
  });
}

/// One part, real or imaginary, of the sum of sample j times e^(2 pi i direction j frequency / length).
/// `sample` takes j and a part.
Value fourierSum(OpBuilder& op, const Stage& circle, const Shape& samples, int64_t direction,
                 const Expr& frequency, const Expr& part, const StageBody& sample) {
  // Kernels multiply positions in 32 bits. Up to `longestPacked`, the factors are packed as a matrix.
  constexpr int64_t longest = 46340;
  constexpr int64_t longestPacked = 2048;
  const Expr& length = circle.shape[0];
  op.require(min(length - 1, longest - length),
             concat("its length must be from 1 to ", longest, ", but is ", length));
  const Indices step = op.program().indices(samples);
  const Value wave = circle({mod(step[0] * frequency, length), mod(part + step[1], 2)});
  const Expr gap = part - step[1];
  const Value factor = wave * countAs(circle.type, 1 - gap * gap + gap * direction);
  return provablyLess(length, longestPacked + 1) ? contract(step, sample(step), factor)
                                                 : reduce(Add, step, sample(step) * factor);
}

Expr partCount(const Stage& x) {
  if (x.shape.back() != 1 && x.shape.back() != 2)
    throw InputError("its signal has the shape ", x.shape, ", whose last dimension must be 1 or 2");
  return x.shape.back();
}

void fourierTransform(OpBuilder& op) {
  const Stage& x = op.input(0, 2);
  if (op.hasInput(2)) scalarInput(op, 2);
  const size_t axis = toAxis(op.hasInput(2) ? op.constant(2).integers()[0] : -2, x.rank());
  if (axis + 1 == x.rank()) throw InputError("its axis is the one that holds the real and imaginary parts");
  const bool inverse = op.attributes().flag("inverse");
  const bool givesHalf = op.attributes().flag("onesided") && !inverse;
  const bool takesHalf = op.attributes().flag("onesided") && inverse;
  const Expr length = op.hasInput(1) ? scalarSize(op, 1)
                      : takesHalf    ? 2 * (x.shape[axis] - 1)
                                     : x.shape[axis];
  const Expr half = floorDiv(length, 2) + 1;
  const Stage& circle = unitCircle(op, arithmeticType(x.type), length);
  const size_t last = x.rank() - 1;
  op.output(
      x.type, put(x.shape, {axis, last}, {givesHalf ? half : length, takesHalf ? 1 : 2}),
      [&](const Indices& at) {
        const Shape samples{min(x.shape[axis], takesHalf ? half : length), partCount(x)};
        const Value sum =
            fourierSum(op, circle, samples, inverse ? 1 : -1, at[axis], at[last], [&](const Indices& step) {
              const Value sample = x(put(at, {axis, last}, step));
              // A bin stands for its mirror image too, unless it is its own.
              return takesHalf ? sample * countAs(x.type, 1 + min(mod(2 * step[0], length), 1)) : sample;
            });
        return inverse ? sum / countAs(x.type, length) : sum;
      });
}

void shortTimeTransform(OpBuilder& op) {
  const Stage& x = op.input(0, 2, 3);
  const Stage& signal = x.rank() == 3 ? x : reshaped(op, x, joined(x.shape, {1}));
  const Expr hop = scalarSize(op, 1);
  op.require(hop - 1, "its frame_step must be positive");
  Expr length = op.hasInput(3) ? scalarSize(op, 3) : signal.shape[1];
  if (op.hasInput(2))
    length = op.hasInput(3) ? requireShape(op, 2, {length}).shape[0] : op.input(2, 1, 1).shape[0];
  op.require(signal.shape[1] - length, "the signal must be at least one frame long");
  const Expr frames = floorDiv(signal.shape[1] - length, max(hop, 1)) + 1;
  const Expr bins = op.attributes().flag("onesided", true) ? floorDiv(length, 2) + 1 : length;
  const Stage& circle = unitCircle(op, arithmeticType(x.type), length);
  op.output(x.type, {signal.shape[0], frames, bins, 2}, [&](const Indices& at) {
    return fourierSum(op, circle, {length, partCount(signal)}, -1, at[2], at[3], [&](const Indices& step) {
      const Value sample = signal({at[0], at[1] * hop + step[0], step[1]});
      return op.hasInput(2) ? sample * op.input(2)({step[0]}) : sample;
    });
  });
}

void melWeights(OpBuilder& op) {
  constexpr ElementType real = ElementType::Float32;
  const Expr filters = scalarSize(op, 0);
  const Expr length = scalarSize(op, 1);
  // Any multiple of the mel scale spaces the edges alike.
  const auto pitch = [&](size_t index) { return apply(Log1p, cast(scalarInput(op, index), real) / 700); };
  const Stage& edges = op.compute(real, {filters + 2}, [&](const Indices& at) {
    const Value rise = countAs(real, at[0]) * (pitch(4) - pitch(3)) / countAs(real, filters + 2);
    const Value frequency = 700 * apply(Expm1, pitch(3) + rise);
    return floor(countAs(real, length + 1) * frequency / cast(scalarInput(op, 2), real));
  });
  const ElementType type = typeAttribute(op, "output_datatype", real);
  op.output(type, {floorDiv(length, 2) + 1, filters}, [&](const Indices& at) {
    const Value bin = countAs(real, at[0]);
    const Value centre = edges({at[1] + 1});
    const Value foot = select(less(bin, centre), edges({at[1]}), edges({at[1] + 2}));
    return cast(where(equal(bin, centre), 1,
                      where(less(abs(bin - centre), abs(foot - centre)), (bin - foot) / (centre - foot), 0)),
                type);
  });
}

}  // namespace

void registerSignals() {
  registerOp("DFT", fourierTransform);
  registerOp("MelWeightMatrix", melWeights);
  registerOp("STFT", shortTimeTransform);
}

}  // namespace kiln::ops
