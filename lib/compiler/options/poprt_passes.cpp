#include "lib/compiler/options/poprt_passes.h"

#include <algorithm>
#include <array>

namespace kiln {
namespace {

/// These passes rewrite a graph for the IPU and its software, or do nothing without a flag.
constexpr std::string_view withoutEffect =
    "add_checkpoints apply_ir_pass attention_padding auto_insert_remap batchnorm_workaround "
    "check_unsupported_attribute const_batch_size cumsum_workaround expand_if fill_squeeze_axes "
    "float_ops_workaround indices_workaround manual_sharding matmul_rotary_embedding merge_matmul "
    "merge_matmul_add merge_moe merge_variant_if model_io_info_stat model_overview onehot_workaround "
    "overlap_io post_expand pre_scale remove_outputs replace_bn_with_mul_add replace_clip_empty_inputs "
    "replace_consecutive_cast_with_notzero replace_div_with_mul replace_einsum_with_matmul "
    "replace_erf_with_erfv2 replace_gemm_with_matmul replace_greater_or_equal "
    "replace_groupnorm_with_fast_norm replace_half_reducemean replace_hardswish replace_isinf "
    "replace_less_or_equal replace_pow replace_round replace_softmax replace_where_mask "
    "replace_where_with_mul_add replace_where_with_wherev2 serialize_matmul serialize_matmul_add "
    "topk_workaround ConvTranspose CoshOp DecomposeBinaryConstScalar ExpandCast InPlace LoopScanOut "
    "MatMulOp NegativeOneScale OpToIdentity PadConvChannel PadSum PostNRepl PreUniRepl ScanToLoop SplitOp "
    "SumToAdd TransposeToIdentityOrReshapePattern UpsampleToResize";

struct ImpliedOption {
  const char *pass, *name, *value;
};

/// The passes for fp16 come before double_to_float, which they include.
constexpr std::array<ImpliedOption, 4> impliedOptions{{{"check_with_fake_data", "check", "true"},
                                                       {"float_to_half", "precision", "fp16"},
                                                       {"float_to_mixed", "precision", "fp16"},
                                                       {"double_to_float", "precision", "fp32"}}};

void applyImplied(const ImpliedOption& implied, OptionValues& values) {
  const std::string given = lowerCase(trim(values.text(implied.name)));
  if (given.empty()) return values.set(*findOption(implied.name), {implied.value});
  if (given == implied.value || (given == "fp16" && implied.value == std::string_view("fp32"))) return;
  throw UsageError("the pass ", quote(implied.pass), " means ", flagFor(implied.name), ' ', implied.value,
                   ", which contradicts ", flagFor(implied.name), ' ', given, "; remove one of them");
}

const std::map<std::string, std::string>& alternativesByPass() {
  static const std::map<std::string, std::string> alternatives{
      {"apply_host_concat_split", "give the inputs as they are; one run uploads them all"},
      {"compress_pattern", "Compress runs as it is"},
      {"eight_bits_io", "export the model with a uint8 input and a Cast"},
      {"float_to_fp8", "use --precision fp8_weight"},
      {"float_to_int8", "use --precision int8_weight"},
      {"insert_attention_mask", "leave the length dynamic instead of packing"},
      {"int64_to_int32", "inputs and outputs keep their types; feed int64"},
      {"layer_precision_compare", "use --check or --error_budget"},
      {"packed_transformer", "leave the length dynamic instead of packing"},
      {"remove_input_cast", "inputs keep their types; export the model without the Cast"},
      {"replace_nonzero", "NonZero runs as it is"}};
  return alternatives;
}

}  // namespace

void takePopRtPasses(PassSwitches& switches, OptionValues& values, Strings& ignored) {
  const std::vector<PassDescription> own = describePasses();
  const auto isOwn = [&](const std::string& name) {
    return std::ranges::count(own, name, &PassDescription::name) > 0;
  };
  for (const ImpliedOption& implied : impliedOptions) {
    if (isOwn(implied.pass)) continue;
    if (const auto entry = switches.extract(implied.pass); entry && entry.mapped())
      applyImplied(implied, values);
  }
  std::erase_if(switches, [&](const auto& entry) {
    const auto& [name, isOn] = entry;
    const bool hasNoEffect = std::ranges::count(split(withoutEffect, ' '), name) > 0;
    if (isOwn(name) || (!hasNoEffect && !alternativesByPass().contains(name))) return false;
    if (hasNoEffect) ignored.push_back(name);
    if (hasNoEffect || !isOn) return true;
    throw UsageError("PopRT's pass ", quote(name), " is not supported: ", alternativesByPass().at(name));
  });
}

}  // namespace kiln
