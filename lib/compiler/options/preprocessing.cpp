#include "lib/compiler/options/preprocessing.h"

#include <algorithm>

#include "lib/config/settings.h"
#include "lib/support/error_context.h"

namespace kiln {
namespace {

size_t choiceIn(const Setting& value, const Strings& choices) {
  const auto found = std::ranges::find(choices, lowerCase(value.word));
  if (found == choices.end())
    throw UsageError("expected one of ", join(choices), ", not ", quote(toString(value)));
  return found - choices.begin();
}

Integers sidesIn(const Setting& value) {
  const std::vector<Setting> items = itemsOf(value);
  if (items.empty() || items.size() > 2)
    throw UsageError("expected a number, or [height, width], not ", quote(toString(value)));
  constexpr int64_t longestSide = 1 << 15;
  return {parseWholeNumber(toString(items[0]), 1, longestSide),
          parseWholeNumber(toString(items.back()), 1, longestSide)};
}

std::vector<double> numbersIn(const Setting& value) {
  std::vector<double> numbers;
  for (const Setting& item : itemsOf(value)) numbers.push_back(parseNumber(toString(item)));
  return numbers;
}

/// Also takes a fraction, since nobody writes 1/255 as a decimal.
double scaleIn(const Setting& value) {
  const Strings parts = split(toString(value), '/');
  if (parts.size() != 2) return parseNumber(toString(value));
  if (parseNumber(parts[1]) == 0) throw UsageError(quote(value.word), " divides by 0");
  return parseNumber(parts[0]) / parseNumber(parts[1]);
}

}  // namespace

Preprocessing parsePreprocessing(const std::string& text) {
  using Value = const Setting&;
  Preprocessing options;
  const Strings filters{"linear", "cubic", "nearest"};
  const std::map<std::string, std::function<void(Value)>> readers{
      {"size", [&](Value value) { options.size = sidesIn(value); }},
      {"fit",
       [&](Value value) {
         options.fit = static_cast<Preprocessing::Fit>(choiceIn(value, {"stretch", "crop", "letterbox"}));
       }},
      {"resize", [&](Value value) { options.resize = sidesIn(value); }},
      {"interpolation",
       [&](Value value) {
         options.interpolation =
             filters[choiceIn(value, {"linear", "cubic", "nearest", "bilinear", "bicubic"}) % 3];
       }},
      {"antialias", [&](Value value) { options.antialiases = parseSwitch(toString(value)); }},
      {"fill", [&](Value value) { options.fill = parseNumber(toString(value)); }},
      {"order", [&](Value value) { options.isBgr = choiceIn(value, {"rgb", "bgr"}) == 1; }},
      {"layout", [&](Value value) { options.hasChannelsLast = choiceIn(value, {"nchw", "nhwc"}) == 1; }},
      {"scale", [&](Value value) { options.scale = scaleIn(value); }},
      {"mean", [&](Value value) { options.mean = numbersIn(value); }},
      {"std", [&](Value value) { options.deviation = numbersIn(value); }},
  };
  Strings keys;
  for (const auto& [key, reader] : readers) keys.push_back(key);

  const Setting setting = parseSetting(unquoted(text));
  if (setting.kind != Setting::Kind::Map)
    throw UsageError("expected settings like {fit: crop, mean: 0.5, std: 0.5}, not ", quote(text));
  for (size_t i = 0; i < setting.keys.size(); ++i) {
    const std::string& key = setting.keys[i];
    if (!readers.contains(key))
      throw UsageError("there is no key ", quote(key), ". ", suggestName(key, keys));
    withContext(key, [&] { readers.at(key)(setting.items[i]); });
  }
  if (std::ranges::count(options.deviation, 0) > 0)
    throw UsageError("std: ", options.deviation, " would divide by 0");
  if (!options.resize.empty() && options.fit != Preprocessing::Fit::Crop)
    throw UsageError(
        "resize is the size before cropping; add fit: crop, or use size for the size that the model gets");
  return options;
}

}  // namespace kiln
