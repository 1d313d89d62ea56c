// Winograd's minimal filtering for 3x3 convolutions of stride 1, as in Lavin and Gray, "Fast Algorithms for
// Convolutional Neural Networks". Patches and filters are polynomials that are evaluated at a few points,
// multiplied there, and interpolated. The three steps are ordinary kernels, and the middle one is a batch of
// matrix products.
#include <algorithm>
#include <cmath>

#include "kiln/kernel/evaluator.h"
#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/merging.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

using Values = std::vector<Value>;
constexpr int64_t taps = 3;

/// The algorithm along one axis. Its points are 0, each magnitude with either sign, and infinity.
struct Filtering {
  std::vector<double> magnitudes;

  int64_t outputs() const { return 2 * std::ssize(magnitudes); }
  int64_t points() const { return outputs() + taps - 1; }

  /// Each point's row is the polynomial that is zero at the other finite points.
  Values transformInput(const Values& samples) const {
    const auto withRoots = [&](size_t first, double skipped) {
      Values terms;
      for (size_t i = first; i < samples.size(); i += 2) terms.push_back(samples[i]);
      for (const double root : magnitudes) {
        for (size_t i = 0; root != skipped && i + 1 < terms.size(); ++i)
          terms[i] = terms[i + 1] - terms[i] * (root * root);
      }
      return terms[0];
    };
    Values result{withRoots(0, 0)};
    for (const double magnitude : magnitudes) {
      const Value even = withRoots(2, magnitude);
      const Value odd = withRoots(1, magnitude) * magnitude;
      result.insert(result.end(), {even + odd, even - odd});
    }
    result.push_back(withRoots(1, 0));
    return result;
  }

  Values transformOutput(const Values& products) const {
    Values result(outputs());
    for (int64_t power = 0; power < outputs(); ++power) {
      Value& sum = result[power];
      if (power == 0) sum = products.front();
      if (power + 1 == outputs()) sum = products.back();
      for (size_t i = 0; i < magnitudes.size(); ++i) {
        const Value pair =
            apply(power % 2 == 0 ? Opcode::Add : Opcode::Sub, products[2 * i + 1], products[2 * i + 2]);
        const Value term = pair * std::pow(magnitudes[i], power);
        sum = sum ? sum + term : term;
      }
    }
    return result;
  }
};

/// Schedules compute all the entries that such an index chooses between together, so what they share is done
/// once.
Value chosen(const Values& entries, const Expr& index) {
  Value value = entries.back();
  for (int64_t i = std::ssize(entries) - 2; i >= 0; --i) value = guard({i - index}, entries[i], value);
  return value;
}

/// One element of a square of `side` by `side` values, transformed along both axes.
Value transformed(int64_t side, const std::function<Value(int64_t, int64_t)>& element,
                  const std::function<Values(const Values&)>& transform, const Expr& row,
                  const Expr& column) {
  Values rows;
  for (int64_t y = 0; y < side; ++y) {
    Values line;
    for (int64_t x = 0; x < side; ++x) line.push_back(element(y, x));
    rows.push_back(chosen(transform(line), column));
  }
  return chosen(transform(rows), row);
}

struct Convolution {
  Value reduction;  ///< over the two taps and the channel
  Value sample;     ///< the load of the input, which is taken as 0 outside it
  Value filter;
  Indices batch;
  Indices image;  ///< the row and the column
  Expr feature;
};

std::optional<Convolution> findConvolution(const Stage& kernel) {
  const auto contraction = findContraction(kernel);
  if (!contraction || !contraction->sharedAxes.empty() || contraction->columnAxes.size() != 1)
    return std::nullopt;
  const Indices& steps = contraction->reduction->indices;
  const Value& left = contraction->left;
  const bool isPadded = left->opcode == Opcode::Guard && left->operands[1]->opcode == Opcode::Constant &&
                        left->operands[1]->literal.integer() == 0;
  const Value sample = isPadded ? left->operands[0] : left;
  // The transformed filters are float32, so low-precision weights are left alone.
  const auto isFloat32 = [](const Stage* source) { return source->type == ElementType::Float32; };
  if (steps.size() != 3 || extentsOf(sublist(steps, 0, 2)) != Shape{taps, taps} ||
      !isStatic(extentsOf(steps)) || !sample->stage || !isCompileTimeConstant(contraction->right) ||
      !std::ranges::all_of(sourcesOf(contraction->reduction), isFloat32)) {
    return std::nullopt;
  }
  const Indices bounds = inside(sample->indices, sample->stage->shape);
  const auto isBound = [&](const Expr& test) { return std::ranges::count(bounds, test) > 0; };
  if (isPadded && !std::ranges::all_of(left->indices, isBound)) return std::nullopt;

  Convolution result{
      contraction->reduction, sample, contraction->right, {}, {}, kernel.axes[contraction->columnAxes[0]]};
  for (const size_t axis : contraction->rowAxes) result.batch.push_back(kernel.axes[axis]);
  for (const Expr& tap : sublist(steps, 0, 2)) {
    const auto axis = std::ranges::find_if(result.batch, [&](const Expr& variable) {
      return mentions(sample, tap) && std::ranges::all_of(sample->indices, [&](const Expr& index) {
               return (!index.mentions(tap) && !index.mentions(variable)) ||
                      !(index - tap - variable).hasIndex();
             });
    });
    if (axis == result.batch.end()) return std::nullopt;
    result.image.push_back(*axis);
    result.batch.erase(axis);
  }
  return result;
}

/// Null where the direct form costs least. Costs are in multiply-adds.
const Filtering* chooseFiltering(const Convolution& convolution, const Target& target) {
  static const std::array<Filtering, 2> all{{{winogradMagnitudes(2)}, {winogradMagnitudes(4)}}};
  const Shape image = extentsOf(convolution.image);
  const double batch = estimate(product(extentsOf(convolution.batch)));
  const double channels = estimate(extentsOf(convolution.reduction->indices)[2]);
  const double features = estimate(extentsOf({convolution.feature})[0]);
  // Two more dispatches, larger weights and more rounding are not worth a small gain.
  constexpr double worthwhile = 0.9;
  const double movementCost = target.movementCost;
  double least =
      worthwhile * taps * taps * channels * features * (batch * estimate(product(image)) + movementCost);
  const Filtering* choice = nullptr;
  for (const Filtering& filtering : all) {
    const Shape tiles{ceilDiv(image[0], filtering.outputs()), ceilDiv(image[1], filtering.outputs())};
    const double rows = batch * estimate(product(tiles));
    const double moved = channels * features + 2 * rows * (channels + features);
    const double cost =
        std::pow(filtering.points(), 2) * (rows * channels * features + movementCost * moved) +
        2 * target.dispatchCost;
    if (cost < least) std::tie(least, choice) = std::pair(cost, &filtering);
  }
  return choice;
}

/// [point, point, channel, feature]
const Stage& transformFilters(const Convolution& convolution, const Filtering& filtering,
                              LoweredModel& model) {
  const Indices variables = joined(convolution.reduction->indices, {convolution.feature});
  const Array filters = evaluateStage(tabulated(convolution.filter, variables, model.program));
  const int64_t points = filtering.points();
  const int64_t channels = filters.shape()[2];
  const int64_t features = filters.shape()[3];
  const WeightPart part{
      filters.bytes(),
      {{MatrixLayout::rowMajor(32, taps * taps * channels, features),
        MatrixLayout::rowMajor(32, points * points * channels, features), filtering.outputs()}}};
  const Stage& transformed =
      model.program.constant({ElementType::Float32, {points, points, channels, features}, loaded({part})});
  model.matrices.emplace(&transformed, part);
  return transformed;
}

/// [point, point, batch..., tile, tile, channel]
Stage& transformPatches(const Convolution& convolution, const Filtering& filtering, const Shape& tiles,
                        Program& program) {
  const int64_t points = filtering.points();
  const Indices& steps = convolution.reduction->indices;
  const Shape image = extentsOf(convolution.image);
  const Shape shape = joined(joined({points, points}, extentsOf(convolution.batch)),
                             {tiles[0], tiles[1], extentsOf(steps)[2]});
  return program.compute(ElementType::Float32, shape, [&](const Indices& at) {
    const Indices place = sublist(at, 2 + convolution.batch.size());
    const auto sample = [&](int64_t y, int64_t x) {
      const Indices pixel{place[0] * filtering.outputs() + y, place[1] * filtering.outputs() + x};
      Bindings bindings;
      bindIndices(bindings, convolution.batch, sublist(at, 2));
      bindIndices(bindings, convolution.image, pixel);
      bindIndices(bindings, steps, {0, 0, place[2]});
      const Value load = substitute(convolution.sample, bindings);
      // A tile that overhangs must not take in a NaN from beyond a slice.
      const Indices isNeeded{image[0] + taps - 2 - pixel[0], image[1] + taps - 2 - pixel[1]};
      return guard(joined(inside(load->indices, load->stage->shape), isNeeded), load, number(load.type(), 0));
    };
    return transformed(
        points, sample, [&](const Values& line) { return filtering.transformInput(line); }, at[0], at[1]);
  });
}

/// Returns the two kernels that must come first.
std::array<Stage*, 2> rewriteConvolution(Stage& kernel, const Convolution& convolution,
                                         const Filtering& filtering, LoweredModel& model) {
  Program& program = model.program;
  const int64_t points = filtering.points();
  const int64_t outputs = filtering.outputs();
  const Indices& image = convolution.image;
  const Shape tiles{ceilDiv(extentsOf(image)[0], outputs), ceilDiv(extentsOf(image)[1], outputs)};
  program.setLabel(kernel.label + " (Winograd input)");
  Stage& patches = transformPatches(convolution, filtering, tiles, program);
  program.setLabel(kernel.label);
  const Stage& filters = transformFilters(convolution, filtering, model);

  const size_t last = patches.rank() - 1;
  Stage& products = program.compute(ElementType::Float32, replaced(patches.shape, last, filters.shape[3]),
                                    [&](const Indices& at) {
                                      const Expr channel = program.index(filters.shape[2]);
                                      return contract({channel}, patches(replaced(at, last, channel)),
                                                      filters({at[0], at[1], channel, at[last]}));
                                    });
  patches.segment = products.segment = kernel.segment;

  const auto product = [&](int64_t y, int64_t x) {
    return products(joined(joined({y, x}, convolution.batch),
                           {floorDiv(image[0], outputs), floorDiv(image[1], outputs), convolution.feature}));
  };
  kernel.body =
      replaceNode(kernel.body, convolution.reduction,
                  transformed(
                      points, product, [&](const Values& line) { return filtering.transformOutput(line); },
                      mod(image[0], outputs), mod(image[1], outputs)));
  kernel.label += " (Winograd output)";
  return {&patches, &products};
}

/// Transformed tensors are up to four times as large, which must not be what makes a model too large.
bool staysSmall(const Convolution& convolution, const BindingLimits& limits) {
  constexpr double mostBytes = 1 << 30;
  const double channels = estimate(extentsOf(convolution.reduction->indices)[2]);
  const double features = estimate(extentsOf({convolution.feature})[0]);
  const Expr pixels = product(extentsOf(joined(convolution.batch, convolution.image)));
  const double elements =
      std::max(estimate(pixels) * std::max(channels, features), taps * taps * channels * features);
  // A dynamic tensor cannot be split over several bindings, so there the range is the limit on the inputs.
  if (!pixels.isConstant() && static_cast<double>(limits.largestRange) < mostBytes) return false;
  return 4 * sizeof(float) * elements <= std::min(mostBytes, static_cast<double>(limits.largestRange));
}

}  // namespace

void applyWinograd(LoweredModel& model, const Target& target) {
  std::vector<Stage*> kernels;
  for (Stage* kernel : model.stored) {
    if (const auto convolution = findConvolution(*kernel);
        convolution && staysSmall(*convolution, target.bindings)) {
      if (const Filtering* filtering = chooseFiltering(*convolution, target))
        std::ranges::copy(rewriteConvolution(*kernel, *convolution, *filtering, model),
                          std::back_inserter(kernels));
    }
    kernels.push_back(kernel);
  }
  model.stored = std::move(kernels);
}

}  // namespace kiln
