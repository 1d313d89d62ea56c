#include "lib/compiler/state_names.h"

#include <algorithm>

namespace kiln {
namespace {

/// As optimum, onnxruntime-genai and PyTorch's exporters name a cache.
const std::vector<StatePair>& usualNames() {
  static const std::vector<StatePair> patterns{
      {"past_key_values*", "present*"}, {"past*", "present*"}, {"past*", "new_past*"}};
  return patterns;
}

bool isAuto(const StatePair& pair) { return pair.output.empty() && lowerCase(pair.input) == "auto"; }
bool hasWildcard(const StatePair& pair) { return pair.input.find('*') != std::string::npos; }

/// The output that the pattern gives an input, if it matches. Each `*` stands for the same text on both
/// sides.
std::optional<std::string> outputFor(std::string_view input, std::string_view from, std::string_view to) {
  const size_t star = from.find('*');
  if (star == std::string_view::npos) return input == from ? std::optional(std::string(to)) : std::nullopt;
  const size_t place = to.find('*');
  if (place == std::string_view::npos || !input.starts_with(from.substr(0, star))) return std::nullopt;
  for (size_t end = star; end <= input.size(); ++end) {
    if (const auto rest = outputFor(input.substr(end), from.substr(star + 1), to.substr(place + 1)))
      return concat(to.substr(0, place), input.substr(star, end - star), *rest);
  }
  return std::nullopt;
}

std::string someOf(const std::vector<ModelOutline::Port>& ports) {
  constexpr size_t mostShown = 6;
  Strings names;
  for (size_t i = 0; i < std::min(ports.size(), mostShown); ++i) names.push_back(quote(ports[i].name));
  return join(names) + (ports.size() > mostShown ? " and more" : "");
}

}  // namespace

std::vector<StatePair> expandStates(const ModelSource& source, const std::vector<StatePair>& states) {
  if (std::ranges::none_of(states, isAuto) && std::ranges::none_of(states, hasWildcard)) return states;
  const ModelOutline model = outlineModel(source);
  const auto isPattern = [&](const StatePair& pair) {
    return isAuto(pair) || (hasWildcard(pair) &&
                            std::ranges::count(model.inputs, pair.input, &ModelOutline::Port::name) == 0);
  };
  std::vector<StatePair> pairs;
  std::ranges::copy_if(states, std::back_inserter(pairs), std::not_fn(isPattern));
  for (const StatePair& given : states) {
    if (!isPattern(given)) continue;
    bool matches = false;
    for (const ModelOutline::Port& input : model.inputs) {
      for (const StatePair& pattern : isAuto(given) ? usualNames() : std::vector{given}) {
        const auto output = outputFor(input.name, pattern.input, pattern.output);
        if (!output || std::ranges::count(model.outputs, *output, &ModelOutline::Port::name) == 0) continue;
        matches = true;
        if (std::ranges::count(pairs, input.name, &StatePair::input) == 0)
          pairs.push_back({input.name, *output});
      }
    }
    if (matches) continue;
    throw UsageError("--state ", quote(isAuto(given) ? given.input : concat(given.input, '=', given.output)),
                     " pairs no input with an output; name them as IN=OUT. The inputs are ",
                     someOf(model.inputs), ", and the outputs are ", someOf(model.outputs));
  }
  return pairs;
}

}  // namespace kiln
