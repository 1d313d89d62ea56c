#include "lib/config/request.h"

#include <algorithm>

#include "lib/support/error_context.h"

namespace kiln {
namespace {

constexpr const char* fusionKey = "model_fusion";

const Option& optionFor(const std::string& key, bool isInPart) {
  std::string name = key.substr(std::min(key.find_first_not_of('-'), key.size()));
  std::ranges::replace(name, '-', '_');
  const Option* option = findOption(name);
  if (!option) {
    Words names{fusionKey};
    for (const Option& other : optionTable()) names.push_back(other.name);
    throw UsageError("there is no option ", quote(key), ". ", suggestName(name, names));
  }
  if (option->name == "config_yaml")
    throw UsageError("config_yaml works only as a flag; copy that file's options here");
  if (isInPart && (option->traits & Option::Shared) != 0)
    throw UsageError(quote(key), " holds for all the models; move it out of ", fusionKey);
  return *option;
}

/// Returns the words that would follow the flag on a command line.
Words wordsFor(const Option& option, const Setting& value) {
  using enum Option::Form;
  if (value.kind == Setting::Kind::Word) return {value.word};
  const bool isList = value.kind == Setting::Kind::List;
  const bool takesList = option.form == Names || (option.traits & Option::Listable) != 0;
  if (option.form == Assignments || (takesList && isList) || option.support != Support::Works) {
    if (value.items.empty()) return {};
    return {toString(value)};
  }
  if (option.form != Paths || !isList) throw UsageError(quote(option.name), " cannot be ", toString(value));
  Words words;
  for (const Setting& item : value.items) words.push_back(toString(item));
  return words;
}

OptionValues valuesIn(const Setting& map, bool isPart) {
  if (map.kind != Setting::Kind::Map)
    throw UsageError("line ", map.line, ": expected options, like 'input_model: model.onnx'");
  OptionValues values;
  for (size_t i = 0; i < map.keys.size(); ++i) {
    const Setting& value = map.items[i];
    if (map.keys[i] == fusionKey && !isPart) continue;
    withContext(concat("line ", value.line), [&] {
      const Option& option = optionFor(map.keys[i], isPart);
      const bool isNull = value.kind == Setting::Kind::Word && (value.word.empty() || value.word == "None");
      if (!isNull) values.set(option, wordsFor(option, value));
    });
  }
  return values;
}

}  // namespace

Request requestIn(const Setting& file, const OptionValues& flags) {
  const OptionValues outer = valuesIn(file, false);
  Request request{outer, {}};
  request.whole.overrideWith(flags);
  const auto key = std::ranges::find(file.keys, fusionKey);
  if (key == file.keys.end()) return request;
  const Setting& models = file.items[key - file.keys.begin()];
  if (models.kind != Setting::Kind::List || models.items.empty())
    throw UsageError("line ", models.line, ": ", fusionKey,
                     " must be a list, with the options of each model");
  for (const Setting& model : models.items) {
    const OptionValues own = valuesIn(model, true);
    OptionValues& part = request.parts.emplace_back(outer);
    part.overrideWith(own);
    part.overrideWith(flags);
    part.set(*findOption("output_model"), own.words("output_model"));
    if (!part.has("input_model")) throw UsageError("line ", model.line, ": this model needs an input_model");
  }
  return request;
}

Request withConfigFile(const OptionValues& flags) {
  if (!flags.has("config_yaml")) return {flags, {}};
  const std::string path = flags.text("config_yaml");
  const Setting file = readSettingsFile(path);
  return withContext(quote(path), [&] { return requestIn(file, flags); });
}

}  // namespace kiln
