#include "lib/verify/seeded_sample.h"

#include <algorithm>
#include <random>

#include "kiln/ir/builder.h"
#include "lib/expr/size_names.h"

namespace kiln {
namespace {

SizeValues usualSizes(const Plan& plan, const ExtentPair& choice) {
  const auto& [leading, other] = choice;
  SizeValues sizes;
  for (const Port& input : plan.inputs) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      const Atom* size = input.shape[axis].asAtom();
      if (!size) continue;
      const int64_t usual = axis == 0 && input.shape.size() > 1 ? leading : other;
      sizes.emplace(size->name, input.defaultWeight ? input.defaultShape[axis]
                                                    : valueByHint(sizes, size->name).value_or(usual));
    }
  }
  return sizes;
}

/// Whether the model takes these sizes in its first run, when its states are empty.
bool takes(const Plan& plan, SizeValues sizes) {
  for (const State& state : plan.states) {
    for (const Expr& extent : state.shape)
      forEachVariable(extent, [&](const Atom& atom) { sizes.emplace(atom.name, 0); });
  }
  return std::ranges::all_of(plan.requirements, [&](const Requirement& requirement) {
    return evaluate(requirement.nonNegative, sizes) >= 0;
  });
}

SizeValues chooseSizes(const Plan& plan, const std::vector<ExtentPair>& choices) {
  for (const ExtentPair& choice : choices) {
    if (const SizeValues sizes = usualSizes(plan, choice); takes(plan, sizes)) return sizes;
  }
  // One size may have to be the sum of two others, as a decoder's mask covers the past and the new tokens.
  for (const ExtentPair& choice : choices) {
    SizeValues sizes = usualSizes(plan, choice);
    for (auto& [name, value] : sizes) {
      value *= 2;
      if (takes(plan, sizes)) return sizes;
      value /= 2;
    }
  }
  throw UsageError(
      "kiln found no sizes that the model takes; give it samples with --input_dir, or pin them with "
      "--input_shape");
}

/// For each input that indexes a table, such as token ids, the rows of the shortest.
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
  return limits;
}

}  // namespace

NamedArrays seededSample(const Plan& plan, const Graph& graph, std::vector<ExtentPair> preferred) {
  // An extent of 1 would leave a softmax or a transpose untested, so larger ones are tried first.
  preferred.insert(preferred.end(), {{2, 8}, {2, 32}, {1, 32}, {2, 64}, {1, 224}, {8, 8}, {1, 256}, {1, 1}});
  NamedArrays inputs;
  addSeededInputs(plan, chooseSizes(plan, preferred), inputs, indexLimits(graph));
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

SizeValues sizesOf(const Plan& plan, const NamedArrays& inputs) {
  SizeValues sizes;
  for (const Port& port : plan.inputs) {
    const Integers& shape = inputs.contains(port.name) ? inputs.at(port.name).shape() : port.defaultShape;
    for (size_t axis = 0; axis < std::min(shape.size(), port.shape.size()); ++axis) {
      if (const Atom* size = port.shape[axis].asAtom()) sizes.emplace(size->name, shape[axis]);
    }
  }
  return sizes;
}

std::string describeSizes(const SizeValues& sizes) {
  Strings settings;
  for (const auto& [name, value] : sizes) settings.push_back(concat(name, " = ", value));
  return sizes.empty() ? "" : " with " + join(settings);
}

}  // namespace kiln
