#include "lib/compiler/options/compiler_options.h"

#include <algorithm>

#include "lib/config/assignments.h"
#include "lib/config/settings.h"

namespace kiln {
namespace {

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
    options.passes[setting.keys[i]] = parseSwitch(setting.items[i].word);
  if (setting.kind == Setting::Kind::Map) return;
  for (const Setting& item : setting.kind == Setting::Kind::List ? setting.items : std::vector{setting}) {
    for (const std::string& word : split(item.word, ',')) {
      const size_t colon = word.rfind(':');
      options.passes[std::string(trim(word.substr(0, colon)))] =
          colon == std::string::npos || parseSwitch(word.substr(colon + 1));
    }
  }
}

void parsePartials(const std::string& text, CompilerOptions& options) {
  const std::string word = lowerCase(unquoted(text));
  if (word != "half" && word != "float") throw UsageError("expected half or float, not ", quote(text));
  options.hasHalfPartials = word == "half";
}

void parseBlockSize(const std::string& text, CompilerOptions& options) {
  const auto size = static_cast<uint64_t>(parseInteger(unquoted(text)).value_or(0));
  if (size < 16 || size > 1024 || !std::has_single_bit(size))
    throw UsageError("expected a power of two from 16 to 1024, not ", quote(text));
  options.precision.blockSize = static_cast<int64_t>(size);
}

void parseBlobs(const std::string& text, CompilerOptions& options) {
  if (text.empty()) return;
  const Setting setting = parseSetting(text);
  if (setting.kind != Setting::Kind::Map)
    throw UsageError("expected a value like \"{'labels': '@labels.txt', 'note': 'text'}\", not ",
                     quote(text));
  for (size_t i = 0; i < setting.keys.size(); ++i) {
    const std::string& name = setting.keys[i];
    const auto isPlain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '.' || letter == '_' || letter == '-';
    };
    if (name.empty() || name.size() > 255 || name[0] == '.' || !std::ranges::all_of(name, isPlain))
      throw UsageError(quote(name), " must do as a file's name: letters, digits, '_', '-' and inner dots");
    options.blobs[name] = toString(setting.items[i]);
  }
}

template <bool CompilerOptions::* Member>
void setSwitch(const std::string& text, CompilerOptions& options) {
  options.*Member = parseSwitch(text);
}

const CompilerOption* findOption(const std::string& key) {
  const auto found = std::ranges::find(compilerOptionTable(), key, &CompilerOption::key);
  return found == compilerOptionTable().end() ? nullptr : &*found;
}

}  // namespace

const std::vector<CompilerOption>& compilerOptionTable() {
  using enum Support;
  using Text = const std::string&;
  using Options = CompilerOptions;
  static const std::vector<CompilerOption> table{
      {"custom_transform_applier_settings", Works,
       "The transforms to run at each checkpoint, in order: `\"{'Fwd0': ['A', 'B']}\"`. Checkpoint names "
       "ignore case",
       parseTransforms},
      {"custom_patterns", Works, "Patterns to turn on or off: `Name,Other:0`", parsePatterns},
      {"enable_outlining", Works, "Move repeated runs of operators into functions",
       setSwitch<&Options::outlines>},
      {"outline_threshold", Works, "What such a run must be worth (default 1)",
       [](Text text, Options& options) { options.outlineThreshold = parseNumber(text); }},
      {"batches_per_step", Works, "The same as the flag",
       [](Text text, Options& options) {
         options.batchesPerStep = parseWholeNumber(text, 1, Expr::largestSize - 1);
       }},
      {"serialize_ir", Works, "Write the final IR as JSON", setSwitch<&Options::serialiseIr>},
      {"serialized_ir_dest", Works, "Where to (default `ir.json` in `--output_dir`)",
       [](Text text, Options& options) { options.serialisedIrPath = unquoted(text); }},
      {"partials_type", Works, "`half` lets fp16 products sum in fp16 (default `float`)", parsePartials},
      {"int4_block_size", Works, "How many int4 weights share a scale", parseBlockSize},
      {"use_winograd", Works, "`false` keeps every convolution direct", setSwitch<&Options::usesWinograd>},
      {"constant_weights", Works,
       "`false` makes each real weight an input with a default, which a run may replace",
       setSwitch<&Options::hasConstantWeights>},
      {"opaque_blobs", Works,
       "Your text or files, stored in the bundle as `blobs/NAME`: `\"{note: text, labels: @FILE}\"`",
       parseBlobs},
      {"keep_glsl", Works, "Keep each kernel's source in the bundle, for reading",
       setSwitch<&Options::keepGlsl>},
      {"cache_path", Works, "The folder of the kernel cache",
       [](Text text, Options& options) { options.cachePath = unquoted(text); }},
      {"enable_engine_caching", Works, "`false` does without that cache", setSwitch<&Options::cachesKernels>},
      {"show_compilation_progress_bar", Works, "`false` is `--disable_compilation_progress_bar`",
       setSwitch<&Options::showsProgress>},
      {"enable_model_fusion", Works, "Insist on a `model_fusion` list in `--config_yaml`",
       setSwitch<&Options::wantsFusion>},
      {"enable_gather_simplifier", Always},
      {"available_memory_proportion", NoEffect},
      {"create_host_transferable_tensor_with_offset", NoEffect},
      {"enable_efficient_overlap_io_topo_cons", NoEffect},
      {"enable_fast_reduce", NoEffect},
      {"enable_multi_stage_reduce", NoEffect},
      {"enable_non_stable_softmax", NoEffect},
      {"enable_pad_conv_channel", NoEffect},
      {"enable_pipelining", NoEffect},
      {"enable_prefetch_datastreams", NoEffect},
      {"engine_options", NoEffect},
      {"group_host_sync", NoEffect},
      {"ipu_version", NoEffect},
      {"num_io_tiles", NoEffect},
      {"num_ipus", NoEffect},
      {"rearrange_anchors_on_host", NoEffect},
      {"rearrange_streams_on_host", NoEffect},
      {"stream_buffering_depth", NoEffect},
      {"subgraph_copying_strategy", NoEffect},
      {"swap_limit_scheduler", NoEffect},
      {"time_limit_scheduler", NoEffect},
      {"transitive_closure_optimization_threshold", NoEffect},
      {"use_128bit_conv_unit_load", NoEffect},
      {"virtual_graph_mode", NoEffect},
      {"virtual_graph_split_ratios", NoEffect},
  };
  return table;
}

CompilerOptions parseCompilerOptions(const Strings& words, Strings& ignored) {
  CompilerOptions options;
  for (const std::string& word : words) {
    const auto [key, value] = parseAssignment(word, "--compiler_options");
    const CompilerOption* option = findOption(key);
    if (!option) {
      Strings keys;
      for (const CompilerOption& other : compilerOptionTable()) keys.push_back(other.key);
      throw UsageError("--compiler_options: there is no option ", quote(key), ". ", suggestName(key, keys));
    }
    if (option->support == Support::NoEffect) ignored.push_back(key);
    try {
      if (option->parse) option->parse(value, options);
    } catch (const Error& error) {
      throw error.within("--compiler_options " + key);
    }
  }
  return options;
}

Strings translateSessionOptions(const Strings& words, Strings& ignored) {
  Strings translated;
  for (const std::string& word : words) {
    const auto [name, value] = parseAssignment(word, "--popart_options");
    std::string key;
    for (const char letter : name)
      key += letter >= 'A' && letter <= 'Z' ? '_' + lowerCase({&letter, 1}) : std::string{letter};
    if (const CompilerOption* option = findOption(key); option && option->parse) {
      translated.push_back(concat(key, '=', value));
    } else {
      ignored.push_back("--popart_options " + name);
    }
  }
  return translated;
}

}  // namespace kiln
