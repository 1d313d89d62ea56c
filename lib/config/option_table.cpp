#include "lib/config/option_table.h"

#include <algorithm>

namespace kiln {
namespace {

using enum Option::Form;
using enum Option::Trait;
using Options = std::vector<Option>;

Options files() {
  return {
      {"input_model", Value, "FILE", "The ONNX model, or a folder that has only one", Brief, {"i"}},
      {"output_dir", Value, "DIR", "Where the outputs go; created if need be (default .)", Brief | Shared},
      {"output_model", Value, "FILE", "The export, in that folder (default INPUT.optimized.onnx)", Brief},
      {"export_bundle", Switch, "", "Also write executable.kiln", Brief | Shared},
      {"no_export_model", Switch, "", "Write the bundle alone", Shared},
      {"export_popef", Switch, "", "Write the bundle as executable.popef, where PopRT scripts look", Shared},
      {"target", Value, "A,B", "One or more of desktop (default), mobile, portable, webgpu, cpu and native",
       Brief | Shared | Listable},
      {"convert_version", Value, "N", "The opset of the export, from 11 to 29"},
      {"allow_newer_opset", Switch, "", "Read an opset after 29 as 29, though an operator may have changed"},
      {"config_yaml", Value, "FILE", "Read options from YAML or JSON; flags override it", Brief | Shared},
  };
}

Options interface() {
  return {
      {"input_shape", Assignments, "NAME=1,128",
       "Pin dynamic dimensions; -1 leaves one, and a word renames it", Brief},
      {"typical_size", Assignments, "NAME=N", "What to schedule a dynamic dimension for (default 64)"},
      {"max_size", Assignments, "NAME=N",
       "A bound on a dynamic dimension, which each run is checked against"},
      {"batch_size", Value, "N", "Pin --batch_axis of every input that is dynamic there"},
      {"batch_axis", Value, "N", "That axis (default 0)"},
      {"bind", Assignments, "NAME=FILE", "Make an input a constant, from .npy or .pb"},
      {"preprocess", Assignments, "NAME={...}",
       "Make an input take a uint8 picture of any size, and resize and normalise it in the model"},
      {"checkpoints", Names, "A,B", "Make these tensors outputs too"},
      {"remove_outputs", Names, "A,B", "Drop these outputs, and the nodes that only they need"},
      {"state", Assignments, "IN=OUT",
       "Keep an output on the device as an input of the next run; a * matches any text, and auto pairs past "
       "with present"},
      {"last_position", Names, "A,B",
       "Compute only the last position of these outputs, as generation needs of logits"},
      {"batches_per_step", Value, "N", "Loop over a new leading axis of this size", 0, {"batch_per_step"}},
      {"loss", Value, "NAME", "Also output the gradients of this tensor"},
      {"wrt", Names, "A,B", "What to differentiate by (default: every float weight)"},
  };
}

Options transforms() {
  return {
      {"passes", Names, "A,B", "Passes to turn on"},
      {"skip_passes", Names, "A,B", "Passes to turn off"},
      {"max_tensor_size", Value, "BYTES", "The largest weight that folding may make; -1 leaves it to kiln"},
      {"merge_if_with_same_cond", Switch, "", "Join Ifs that have one condition"},
      {"fold_periodic_initializer", Switch, "", "Export a weight that repeats as one period and a Tile"},
      {"custom_library_so_paths", Paths, "FILE", "Plugins to load", Brief | Shared},
      {"compiler_options", Assignments, "KEY=VALUE", "Transforms to run, and finer settings", Brief},
      {"popart_options", Assignments, "KEY=VALUE",
       "Those that are also compiler options work; others have no effect"},
  };
}

Options precision() {
  return {
      {"precision", Value, "NAME", "fp32, fp16, int8_weight, int4_weight or fp8_weight", Brief},
      {"activations", Value, "TYPE", "What the layers with quantised weights compute in: fp16 or int8"},
      {"fp16_skip_op_types", Names, "A,B", "Operators that any --precision keeps in full precision"},
      {"fp16_skip_op_names", Names, "A,B", "Nodes that it keeps in full precision", 0, {"fp8_skip_op_names"}},
      {"check", Switch, "", "Compare the result with the source, and exit 1 if they differ", Brief},
      {"check_on", Value, "PLACE", "Where --check computes its reference: host (default) or device"},
      {"tolerance", Value, "X", "The relative error that --check allows"},
      {"error_budget", Value, "X", "Keep just enough layers in full precision to meet this relative error"},
      {"input_dir", Paths, "PATH",
       "Samples for --check, --error_budget or --tune: folders of input_N, .npz files, pictures or sounds "
       "(default: seeded)"},
      {"expect_dir", Paths, "PATH", "Folders of output_N, or .npz files, to compare with instead"},
  };
}

Options speed() {
  return {
      {"run", Switch, "", "Run on seeded inputs, and print the latency and the throughput",
       Brief | Shared | Console},
      {"tune", Switch, "", "Time schedules on the device, and keep the fastest", Shared},
      {"tune_seconds", Value, "N", "When --tune stops trying kernels (default 120)", Shared},
      {"tuning_file", Value, "FILE",
       "Schedules to use; --tune adds to it (default tuning.json in --output_dir)"},
      {"device", Value, "N", "An index from `kiln devices` (default 0, the best)", Shared},
  };
}

Options information() {
  return {
      {"show", Switch, "", "Print the model's inputs and outputs, and stop", Brief | Shared | Console},
      {"show_io_stat", Switch, "", "Print the bytes that they take, and stop", Shared | Console},
      {"report", Paths, "FILE", "Write a report, as .json or .html", Brief | Shared},
      {"dump_ir", Value, "DIR", "Write JSON and ONNX at each checkpoint, even if a later step fails"},
      {"logging_level", Value, "NAME", "DEBUG, INFO (default), WARNING, ERROR or CRITICAL", Shared | Console},
      {"disable_compilation_progress_bar", Switch, "", "Show no progress", Shared | Console},
      {"list_all_passes", Switch, "", "List the passes and patterns, with the plugins', and stop",
       Shared | Console},
      {"list_transforms", Switch, "", "List the transforms, with the plugins', and stop", Shared | Console},
      {"list_operators", Switch, "", "List the operators, with the plugins', and stop", Shared | Console},
  };
}

Options alwaysDone() {
  return {
      {"enable_avoid_overflow_patterns", Switch},
      {"enable_erf_gelu", Switch},
      {"infer_shape_ahead", Switch},
      {"merge_matmul", Names},
      {"merge_matmul_add", Names},
      {"merge_moe", Names},
  };
}

Options withoutEffect() {
  return {
      {"available_memory_proportion", Value},
      {"disable_fast_norm", Switch},
      {"enable_insert_remap", Switch},
      {"ipu_version", Value},
      {"manual_sharding_config", Value},
      {"num_io_tiles", Value},
      {"only_manual_sharding", Switch},
      {"optimize_internal_exchange_code", Switch},
      {"perf_tuner", Switch},
      {"remap_mode", Names},
      {"serialize_matmul", Assignments},
      {"serialize_matmul_add", Assignments},
  };
}

Options refused() {
  const char* calibrate = "use --error_budget, with samples in --input_dir";
  return {
      {"apply_hcsr", Paths, "", "give the inputs as they are; one run uploads them all"},
      {"calibration_loss_type", Value, "", calibrate, 0, {"quantize_loss_type"}},
      {"calibration_with_data", Switch, "", calibrate, 0, {"quantize"}},
      {"custom_pass_config", Names, "", "write the pass as a C++ plugin, for --custom_library_so_paths"},
      {"custom_shape_inference", Names, "",
       "define the operator in a C++ plugin, for --custom_library_so_paths"},
      {"data_preprocess", Value, "", "save the samples as input_N.npy, for --input_dir"},
      {"eightbitsio", Switch, "", "export the model with a uint8 input and a Cast"},
      {"enable_compress_pattern", Switch, "", "leave it out; Compress runs as it is"},
      {"fp8_params", Value, "", "use --precision fp8_weight, which chooses its own scales"},
      {"framework", Value, "", "convert the model to ONNX first, with tf2onnx", 0, {}, "onnx"},
      {"num_of_layers_keep_fp16", Value, "", "use --error_budget, or --fp16_skip_op_names", 0, {}, "0"},
      {"pack_args", Assignments, "", "leave the length dynamic instead of packing"},
      {"precision_compare", Switch, "", "use --check, which names the first tensor that differs"},
  };
}

}  // namespace

const Options& optionTable() {
  static const Options table = [] {
    Options all;
    const auto add = [&](const char* group, Options options, Support support = Support::Works) {
      for (Option& option : options) {
        option.group = group;
        option.support = support;
        all.push_back(std::move(option));
      }
    };
    add("Files", files());
    add("Inputs and outputs", interface());
    add("Transforms", transforms());
    add("Precision and checks", precision());
    add("Speed", speed());
    add("Information", information());
    add("PopRT's that kiln does, or decides, by itself", alwaysDone(), Support::Always);
    add("PopRT's that have no effect", withoutEffect(), Support::NoEffect);
    add("PopRT's that are refused", refused(), Support::Refused);
    return all;
  }();
  return table;
}

const Option* findOption(const std::string& name) {
  const auto found = std::ranges::find_if(optionTable(), [&](const Option& option) {
    return option.name == name || std::ranges::count(option.aliases, name) > 0;
  });
  return found == optionTable().end() ? nullptr : &*found;
}

std::string flagFor(const std::string& name) { return (name.size() == 1 ? "-" : "--") + name; }

}  // namespace kiln
