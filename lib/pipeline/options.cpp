#include "kiln/pipeline/options.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "kiln/pipeline/settings.h"

namespace kiln {
namespace {

bool parseFlag(const std::string& text) {
  const std::string word = lowerCase(parseSetting(text).word);
  if (word == "true" || word == "1" || word == "on" || word == "yes") return true;
  if (word == "false" || word == "0" || word == "off" || word == "no") return false;
  throw UsageError("expected True or False, not ", quote(text));
}

/// A path is taken as it is, whatever it holds, unless it is in quotes.
std::string parsePath(const std::string& text) {
  const bool quoted = text.size() > 1 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  return quoted ? parseSetting(text).word : text;
}

Checkpoint checkpointNamed(const std::string& name) {
  for (size_t i = 0; i < checkpointNames.size(); ++i) {
    if (lowerCase(name) == lowerCase(checkpointNames[i])) return static_cast<Checkpoint>(i);
  }
  throw UsageError("there is no checkpoint ", quote(name), ". ",
                   suggestName(name, {checkpointNames.begin(), checkpointNames.end()}));
}

Arguments parseArguments(const std::string& name, const Setting& setting) {
  const auto isWord = [](const Setting& item) { return item.kind == Setting::Kind::Word; };
  if (setting.kind != Setting::Kind::Map || !std::ranges::all_of(setting.items, isWord)) {
    throw UsageError("expected arguments like {'", name, "': {'key': 1}}, each a word or a number");
  }
  std::map<std::string, std::string> values;
  for (size_t i = 0; i < setting.keys.size(); ++i) values[setting.keys[i]] = setting.items[i].word;
  return Arguments(std::move(values));
}

void parseTransforms(const std::string& text, CompilerOptions& options) {
  const Setting setting = parseSetting(text);
  const auto misshapen = [&] {
    return UsageError("expected a value like \"{'Fwd0': ['Name', 'Other']}\", not ", quote(text));
  };
  if (setting.kind != Setting::Kind::Map) throw misshapen();
  for (size_t i = 0; i < setting.keys.size(); ++i) {
    std::vector<TransformCall>& calls = options.transforms[checkpointNamed(setting.keys[i])];
    const Setting& list = setting.items[i];
    for (const Setting& item : list.kind == Setting::Kind::List ? list.items : std::vector{list}) {
      if (item.kind == Setting::Kind::List) throw misshapen();
      if (item.kind == Setting::Kind::Word) calls.push_back({item.word, Arguments()});
      for (size_t k = 0; k < item.keys.size(); ++k)
        calls.push_back({item.keys[k], parseArguments(item.keys[k], item.items[k])});
    }
  }
}

void parsePatterns(const std::string& text, CompilerOptions& options) {
  if (trim(text).empty()) return;
  const Setting setting = parseSetting(text);
  for (size_t i = 0; i < setting.keys.size(); ++i)
    options.passes[setting.keys[i]] = parseFlag(setting.items[i].word);
  if (setting.kind == Setting::Kind::Map) return;
  for (const Setting& item : setting.kind == Setting::Kind::List ? setting.items : std::vector{setting}) {
    for (const std::string& word : split(item.word, ',')) {
      const size_t colon = word.rfind(':');
      options.passes[std::string(trim(word.substr(0, colon)))] =
          colon == std::string::npos || parseFlag(word.substr(colon + 1));
    }
  }
}

double parseNumber(const std::string& text) {
  return Arguments(std::map<std::string, std::string>{{"it", parseSetting(text).word}}).number("it", 0);
}

void parsePartials(const std::string& text, CompilerOptions& options) {
  const std::string word = lowerCase(parseSetting(text).word);
  if (word != "half" && word != "float") throw UsageError("expected half or float, not ", quote(text));
  options.hasHalfPartials = word == "half";
}

void parseBlockSize(const std::string& text, CompilerOptions& options) {
  const double size = parseNumber(text);
  if (size < 16 || size > 1024 || !std::has_single_bit(static_cast<unsigned>(size)) ||
      size != static_cast<int>(size))
    throw UsageError("expected a power of two from 16 to 1024, not ", quote(text));
  options.precision.blockSize = static_cast<int64_t>(size);
}

using OptionParser = void (*)(const std::string&, CompilerOptions&);

const std::map<std::string, OptionParser>& optionParsers() {
  using Text = const std::string&;
  static const std::map<std::string, OptionParser> parsers{
      {"batches_per_step",
       [](Text text, CompilerOptions& options) { options.batchesPerStep = parseBatchesPerStep(text); }},
      {"cache_path", [](Text text, CompilerOptions& options) { options.cachePath = parsePath(text); }},
      {"enable_engine_caching",
       [](Text text, CompilerOptions& options) { options.cachesKernels = parseFlag(text); }},
      {"custom_patterns", parsePatterns},
      {"custom_transform_applier_settings", parseTransforms},
      {"enable_outlining", [](Text text, CompilerOptions& options) { options.outlines = parseFlag(text); }},
      {"outline_threshold",
       [](Text text, CompilerOptions& options) { options.outlineThreshold = parseNumber(text); }},
      {"int4_block_size", parseBlockSize},
      {"partials_type", parsePartials},
      {"use_winograd", [](Text text, CompilerOptions& options) { options.usesWinograd = parseFlag(text); }},
      {"keep_glsl", [](Text text, CompilerOptions& options) { options.keepGlsl = parseFlag(text); }},
      {"serialize_ir", [](Text text, CompilerOptions& options) { options.serialiseIr = parseFlag(text); }},
      {"serialized_ir_dest",
       [](Text text, CompilerOptions& options) { options.serialisedIrPath = parsePath(text); }},
  };
  return parsers;
}

Strings rejoinValues(const Strings& words) {
  const auto isOpen = [](const std::string& word) {
    const auto count = [&](char bracket) { return std::ranges::count(word, bracket); };
    return count('{') + count('[') > count('}') + count(']');
  };
  Strings result;
  for (const std::string& word : words) {
    if (!result.empty() && isOpen(result.back())) {
      result.back() += ' ' + word;
    } else {
      result.push_back(word);
    }
  }
  return result;
}

ExtentChoice parseExtent(std::string_view text, const std::string& word) {
  if (text == "-1" || text == "?") return {};
  if (!text.empty() && (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '_'))
    return std::string(text);
  int64_t extent = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), extent);
  if (error != std::errc() || end != text.end() || extent < 0 || extent > Expr::largestSize) {
    throw UsageError("--input_shape: ", quote(text), " in ", quote(word),
                     " is not an extent; write it like input=1,3,224,224");
  }
  return extent;
}

}  // namespace

std::pair<std::string, std::string> parseAssignment(const std::string& word, const std::string& flag) {
  const size_t sign = word.find('=');
  if (sign == std::string::npos || sign == 0)
    throw UsageError(flag, ": expected NAME=VALUE, not ", quote(word));
  return {word.substr(0, sign), word.substr(sign + 1)};
}

int64_t parseBatchesPerStep(const std::string& text) {
  const std::string_view digits = trim(text);
  int64_t steps = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), steps);
  if (error != std::errc() || end != digits.end() || steps < 1 || steps >= Expr::largestSize) {
    throw UsageError("--batches_per_step must be a whole number from 1 up, not ", quote(text));
  }
  return steps;
}

Precision parsePrecision(const std::string& text) {
  const auto found = std::ranges::find(precisionNames, lowerCase(trim(text)));
  if (found != precisionNames.end()) return static_cast<Precision>(found - precisionNames.begin());
  throw UsageError("--precision: there is no format ", quote(text), ". ",
                   lowerCase(text) == "fp8"
                       ? "kiln keeps activations wider; use fp8_weight."
                       : concat("Choose from ", join(std::span(precisionNames).subspan(1)), '.'));
}

CompilerOptions parseCompilerOptions(const Strings& words) {
  Strings keys;
  for (const auto& [key, parser] : optionParsers()) keys.push_back(key);
  CompilerOptions options;
  for (const std::string& word : rejoinValues(words)) {
    const auto [spacedKey, value] = parseAssignment(word, "--compiler_options");
    const std::string key(trim(spacedKey));
    const auto parser = optionParsers().find(key);
    if (parser == optionParsers().end())
      throw UsageError("--compiler_options: there is no option ", quote(key), ". ", suggestName(key, keys));
    try {
      parser->second(value, options);
    } catch (const Error& error) {
      throw error.within("--compiler_options " + key);
    }
  }
  return options;
}

std::map<std::string, std::vector<ExtentChoice>> parseInputShapes(const Strings& words) {
  std::map<std::string, std::vector<ExtentChoice>> shapes;
  for (const std::string& word : rejoinValues(words)) {
    const size_t sign = word.rfind('=');
    if (sign == std::string::npos)
      throw UsageError("--input_shape: expected NAME=1,3,224,224, not ", quote(word));
    std::string_view list = trim(std::string_view(word).substr(sign + 1));
    if ((list.starts_with('[') && list.ends_with(']')) || (list.starts_with('(') && list.ends_with(')'))) {
      list = trim(list.substr(1, list.size() - 2));
    }
    Strings parts = split(list, ',');
    if (trim(parts.back()).empty()) parts.pop_back();
    std::vector<ExtentChoice>& extents = shapes[word.substr(0, sign)] = {};
    for (const std::string& part : parts) extents.push_back(parseExtent(trim(part), word));
  }
  return shapes;
}

}  // namespace kiln
