#include "lib/verify/seeded_sample.h"

#include <algorithm>
#include <random>
#include <set>

#include "kiln/ir/builder.h"
#include "lib/expr/named_sizes.h"
#include "lib/expr/size_names.h"

namespace kiln {
namespace {

/// Values for the dynamic dimensions: the first of an input that has several, and all others.
struct Guess {
  int64_t batch;
  int64_t other;
};

SizeValues withGuess(const Plan& plan, const Guess& guess, SizeValues sizes) {
  for (const Port& input : plan.inputs) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      const Atom* size = input.shape[axis].asAtom();
      if (!size) continue;
      const int64_t usual = axis == 0 && input.shape.size() > 1 ? guess.batch : guess.other;
      sizes.emplace(size->name, input.defaultWeight ? input.defaultShape[axis]
                                                    : valueByHint(sizes, size->name).value_or(usual));
    }
  }
  return sizes;
}

/// Whether the model accepts these sizes in its first run, when its states are empty.
bool accepts(const Plan& plan, const SizeValues& ofInputs) {
  const SizeValues sizes = withEmptyStates(plan, ofInputs);
  return std::ranges::all_of(plan.requirements, [&](const Requirement& requirement) {
    return evaluate(requirement.nonNegative, sizes) >= 0;
  });
}

/// One size may have to be the sum of two others, as a decoder's mask covers the past and the new tokens.
std::optional<SizeValues> withOneSum(const Plan& plan, const SizeValues& sizes, const SizeValues& given) {
  std::set<int64_t> sums;
  for (const auto& first : sizes) {
    for (const auto& second : sizes) sums.insert(first.second + second.second);
  }
  // Sizes that share a name, such as the batches of two inputs, are told apart only as a last resort.
  std::map<std::pair<bool, std::string>, Strings> groups;
  for (const auto& [name, value] : sizes) {
    if (!valueByHint(given, name)) groups[{false, hintOf(name)}].push_back(name);
    if (!given.contains(name)) groups[{true, name}] = {name};
  }
  for (const auto& [key, names] : groups) {
    SizeValues changed = sizes;
    for (const int64_t sum : sums) {
      for (const std::string& name : names) changed[name] = sum;
      if (accepts(plan, changed)) return changed;
    }
  }
  return std::nullopt;
}

/// For each input that indexes tables, as token ids do, returns the number of rows in the shortest table.
/// Bytes of three or more dimensions are taken for a picture.
std::map<std::string, int64_t> indexLimits(const Graph& graph) {
  const Strings views{"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"};
  std::map<std::string, int64_t> limits;
  for (const Op* op : graph.ops()) {
    if (op->type() != "Gather") continue;
    const Tensor* source = op->input(1);
    while (source->producer() && std::ranges::count(views, source->producer()->type()) > 0)
      source = source->producer()->input(0);
    const Expr& rows =
        op->input(0)->shape()[positiveAxis(op->attributes().integer("axis", 0), op->input(0)->rank())];
    if (!source->isInput() || !rows.isConstant() || rows == 0) continue;
    int64_t& limit = limits.emplace(source->name(), rows.constant()).first->second;
    limit = std::min(limit, rows.constant());
  }
  for (const Tensor* input : graph.inputs()) {
    if (input->type() == ElementType::Uint8 && input->rank() >= 3)
      limits.emplace(input->name(), UINT8_MAX + 1);
  }
  return limits;
}

}  // namespace

SizeValues chooseSizes(const Plan& plan, SamplePurpose purpose, const SizeValues& given) {
  if (purpose == SamplePurpose::Timing) {
    // If nothing fits, the run itself says which requirement fails.
    const SizeValues ones = withGuess(plan, {1, 1}, given);
    return accepts(plan, ones) ? ones : withOneSum(plan, ones, given).value_or(ones);
  }
  std::vector<Guess> guesses{{2, 8}, {2, 32}, {1, 32}, {2, 64}, {1, 224}, {8, 8}, {1, 256}, {1, 1}};
  if (purpose == SamplePurpose::Tuning) guesses.insert(guesses.begin(), {{1, 128}, {1, 224}});
  for (const Guess& guess : guesses) {
    if (const SizeValues sizes = withGuess(plan, guess, given); accepts(plan, sizes)) return sizes;
  }
  for (const Guess& guess : guesses) {
    if (const auto sizes = withOneSum(plan, withGuess(plan, guess, given), given)) return *sizes;
  }
  throw UsageError(
      "kiln found no sizes that the model takes; give it samples with --input_dir, or pin them with "
      "--input_shape");
}

NamedArrays seededSample(const Plan& plan, const Graph& graph, SamplePurpose purpose) {
  // Tuning is for the sizes that the user calls typical. A check takes those only if they are small, which
  // keeps it within --max_size.
  SizeValues given;
  for (const Port& input : plan.inputs) {
    for (const Expr& dimension : input.shape) {
      const Atom* size = dimension.asAtom();
      if (size &&
          (size->typical < usualSize || (size->typical > usualSize && purpose == SamplePurpose::Tuning)))
        given[size->name] = size->typical;
    }
  }
  NamedArrays inputs;
  addSeededInputs(plan, chooseSizes(plan, purpose, given), inputs, indexLimits(graph));
  return inputs;
}

std::vector<NamedArrays> edgeSamples(const NamedArrays& seeded) {
  std::vector<NamedArrays> samples;
  for (const auto& [name, array] : seeded) {
    if (!isReal(array.type())) continue;
    samples.resize(3, seeded);
    std::vector<double> positive(array.size());
    std::mt19937 random;  // NOLINT(bugprone-random-generator-seed)
    for (double& value : positive) value = (static_cast<double>(random()) + 1) / 0x1p32;
    const std::array values{std::vector(positive.size(), 0.0), std::vector(positive.size(), 1.0), positive};
    for (size_t i = 0; i < values.size(); ++i)
      samples[i].at(name) = Array::ofReals(array.type(), array.shape(), values[i]);
  }
  return samples;
}

SizeValues withEmptyStates(const Plan& plan, SizeValues sizes) {
  for (const State& state : plan.states) {
    for (const Expr& dimension : state.shape)
      forEachVariable(dimension, [&](const Atom& atom) { sizes.emplace(atom.name, 0); });
  }
  return sizes;
}

void addSizes(const Shape& declared, const Integers& actual, SizeValues& sizes) {
  for (size_t axis = 0; axis < std::min(actual.size(), declared.size()); ++axis) {
    if (const Atom* size = declared[axis].asAtom()) sizes.emplace(size->name, actual[axis]);
  }
}

SizeValues sizesOf(const Plan& plan, const NamedArrays& inputs) {
  SizeValues sizes;
  for (const Port& port : plan.inputs) {
    const Integers& shape = inputs.contains(port.name) ? inputs.at(port.name).shape() : port.defaultShape;
    addSizes(port.shape, shape, sizes);
  }
  return sizes;
}

std::string describeSizes(const SizeValues& sizes) {
  Strings settings;
  for (const auto& [name, value] : sizes) settings.push_back(concat(name, " = ", value));
  return sizes.empty() ? "" : " with " + join(settings);
}

}  // namespace kiln
