#include "lib/compiler/options/compiler_options.h"

#include <algorithm>

#include "lib/config/assignments.h"
#include "lib/support/error_context.h"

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

void parseTransforms(const std::string& text, JobOptions& options) {
  const Setting setting = parseSetting(text);
  const auto misshapen = [&] {
    return UsageError("expected a value like \"{'Fwd0': ['Name', 'Other']}\", not ", quote(text));
  };
  if (setting.kind != Setting::Kind::Map) throw misshapen();
  for (size_t i = 0; i < setting.keys.size(); ++i) {
    std::vector<TransformCall>& calls = options.transforms[checkpointNamed(setting.keys[i])];
    for (const Setting& item : itemsOf(setting.items[i])) {
      if (item.kind == Setting::Kind::List) throw misshapen();
      if (item.kind == Setting::Kind::Word) calls.push_back({item.word, Arguments()});
      for (size_t k = 0; k < item.keys.size(); ++k)
        calls.push_back({item.keys[k], parseArguments(item.keys[k], item.items[k])});
    }
  }
}

void parsePatterns(const std::string& text, JobOptions& options) {
  if (trim(text).empty()) return;
  const Setting setting = parseSetting(text);
  for (size_t i = 0; i < setting.keys.size(); ++i)
    options.passes[setting.keys[i]] = parseSwitch(setting.items[i].word);
  if (setting.kind == Setting::Kind::Map) return;
  for (const Setting& item : itemsOf(setting)) {
    for (const std::string& word : split(item.word, ',')) {
      const size_t colon = word.rfind(':');
      options.passes[std::string(trim(word.substr(0, colon)))] =
          colon == std::string::npos || parseSwitch(word.substr(colon + 1));
    }
  }
}

void parsePartials(const std::string& text, JobOptions& options) {
  const std::string word = lowerCase(unquoted(text));
  if (word != "half" && word != "float") throw UsageError("expected half or float, not ", quote(text));
  options.hasHalfPartials = word == "half";
}

void parseBlockSize(const std::string& text, JobOptions& options) {
  const auto size = static_cast<uint64_t>(wholeNumberIn(unquoted(text)).value_or(0));
  if (size < 16 || size > 1024 || !std::has_single_bit(size))
    throw UsageError("expected a power of two from 16 to 1024, not ", quote(text));
  options.precision.blockSize = static_cast<int64_t>(size);
}

void parseBlobs(const std::string& text, JobOptions& options) {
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
      throw UsageError(quote(name),
                       " must be usable as a file name; use letters, digits, '_', '-' and inner dots");
    options.blobs[name] = toString(setting.items[i]);
  }
}

template <auto Member>
void setSwitch(const std::string& text, JobOptions& options) {
  options.*Member = parseSwitch(text);
}

const CompilerOption* findOption(const std::string& key) {
  const auto found = std::ranges::find(compilerOptionTable(), key, &CompilerOption::key);
  return found == compilerOptionTable().end() ? nullptr : &*found;
}

}  // namespace

const std::vector<CompilerOption>& compilerOptionTable() {
  using Text = const std::string&;
  using Options = JobOptions;
  static const std::vector<CompilerOption> table{
      {"custom_transform_applier_settings",
       "The transforms to run at each checkpoint, in order: `\"{'Fwd0': ['A', 'B']}\"`. Checkpoint names "
       "ignore case",
       parseTransforms},
      {"custom_patterns", "Patterns to turn on or off: `Name,Other:0`", parsePatterns},
      {"enable_outlining", "Move repeated runs of operators into functions", setSwitch<&Options::outlines>},
      {"outline_threshold", "The least saving for which a run is outlined (default 1)",
       [](Text text, Options& options) { options.outlineThreshold = parseNumber(text); }},
      {"batches_per_step", "The same as the flag",
       [](Text text, Options& options) {
         options.batchesPerStep = parseWholeNumber(text, 1, Expr::largestSize - 1);
       }},
      {"serialize_ir", "Write the final IR as JSON", setSwitch<&Options::serialisesIr>},
      {"serialized_ir_dest", "Where to write it (default `ir.json` in `--output_dir`)",
       [](Text text, Options& options) { options.irPath = unquoted(text); }},
      {"partials_type", "`half` lets fp16 matmuls sum in fp16 (default `float`)", parsePartials},
      {"int4_block_size", "How many int4 weights share a scale", parseBlockSize},
      {"use_winograd", "`false` keeps every convolution direct", setSwitch<&Options::usesWinograd>},
      {"constant_weights", "`false` makes each float weight an input with a default, which a run may replace",
       setSwitch<&Options::hasConstantWeights>},
      {"opaque_blobs",
       "Your text or files, stored in the bundle as `blobs/NAME`: `\"{note: text, labels: @FILE}\"`",
       parseBlobs},
      {"keep_glsl", "Keep each kernel's source in the bundle, for reading",
       setSwitch<&Options::keepsSources>},
      {"cache_path", "The folder of the kernel cache",
       [](Text text, Options& options) { options.cachePath = unquoted(text); }},
      {"enable_engine_caching", "`false` turns that cache off", setSwitch<&Options::cachesKernels>},
      {"show_compilation_progress_bar", "`false` is `--disable_compilation_progress_bar`",
       setSwitch<&Options::showsProgress>},
      {"enable_model_fusion", "Require a `model_fusion` list in `--config_yaml`",
       setSwitch<&Options::wantsFusion>},
      {"enable_gather_simplifier", "",
       [](Text, Options&) {}},  // kiln always does this, so there is no notice.
      {"available_memory_proportion"},
      {"create_host_transferable_tensor_with_offset"},
      {"enable_efficient_overlap_io_topo_cons"},
      {"enable_fast_reduce"},
      {"enable_multi_stage_reduce"},
      {"enable_non_stable_softmax"},
      {"enable_pad_conv_channel"},
      {"enable_pipelining"},
      {"enable_prefetch_datastreams"},
      {"engine_options"},
      {"group_host_sync"},
      {"ipu_version"},
      {"num_io_tiles"},
      {"num_ipus"},
      {"rearrange_anchors_on_host"},
      {"rearrange_streams_on_host"},
      {"stream_buffering_depth"},
      {"subgraph_copying_strategy"},
      {"swap_limit_scheduler"},
      {"time_limit_scheduler"},
      {"transitive_closure_optimization_threshold"},
      {"use_128bit_conv_unit_load"},
      {"virtual_graph_mode"},
      {"virtual_graph_split_ratios"},
  };
  return table;
}

JobOptions parseCompilerOptions(const Strings& words, Strings& ignored) {
  JobOptions options;
  for (const std::string& word : words) {
    const auto [key, value] = parseAssignment(word, "--compiler_options");
    const CompilerOption* option = findOption(key);
    if (!option) {
      Strings keys;
      for (const CompilerOption& other : compilerOptionTable()) keys.push_back(other.key);
      throw UsageError("--compiler_options: there is no option ", quote(key), ". ", suggestName(key, keys));
    }
    if (!option->parse) ignored.push_back(key);
    if (option->parse) withContext("--compiler_options " + key, [&] { option->parse(value, options); });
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
