// DFT, STFT and the mel filters.
#include "lib/ops/fourier.h"

namespace kiln::ops {
namespace {

using enum Opcode;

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
  const Axes own{axis, x.rank() - 1};
  const Shape batch = put(x.shape, own, {1, 1});
  const Shape samples{product(batch), partCount(x), min(x.shape[axis], takesHalf ? half : length)};
  const Stage& signals = op.compute(arithmeticType(x.type), samples, [&](const Indices& at) {
    const Value sample = x(put(unflatten(at[0], batch), own, {at[2], at[1]}));
    // A bin stands for its mirror image too, unless it is its own.
    return takesHalf ? sample * countAs(x.type, 1 + min(mod(2 * at[2], length), 1)) : sample;
  });
  const Expr bins = givesHalf ? half : length;
  const Stage& spectra = transformSignals(op, signals, length, bins, inverse ? 1 : -1);
  op.output(x.type, put(x.shape, own, {bins, takesHalf ? 1 : 2}), [&](const Indices& at) {
    const Value sum = spectra({flatten(put(at, own, {0, 0}), batch), at.back(), at[axis]});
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
  const Shape batch{signal.shape[0], frames};
  const Stage& windowed =
      op.compute(arithmeticType(x.type), {product(batch), partCount(signal), length}, [&](const Indices& at) {
        const Indices frame = unflatten(at[0], batch);
        const Value sample = signal({frame[0], frame[1] * hop + at[2], at[1]});
        return op.hasInput(2) ? sample * op.input(2)({at[2]}) : sample;
      });
  const Stage& spectra = transformSignals(op, windowed, length, bins, -1);
  op.output(x.type, joined(batch, {bins, 2}),
            [&](const Indices& at) { return spectra({flatten(sublist(at, 0, 2), batch), at[3], at[2]}); });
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
