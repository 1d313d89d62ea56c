// The operators of ai.onnx.ml that prepare features.
#include <cmath>

#include "lib/onnx/ml/scores.h"

namespace kiln {
namespace {

using enum ElementType;

Tensors scaler(NodeExpansion& b) {
  // A float64 input is offset and scaled before it is rounded to float32.
  const ElementType type = b.input(0)->type() == Float64 ? Float64 : Float32;
  Tensor* x = b.cast(b.input(0), type);
  if (b.attributes.contains("offset")) x = b.add("Sub", {x, b.list("offset").converted(type)});
  if (b.attributes.contains("scale")) x = b.add("Mul", {x, b.list("scale").converted(type)});
  return {b.cast(x, Float32)};
}

/// MAX divides by the highest value, and not by the largest magnitude. A row whose norm is 0 stays as it is.
Tensors normalizer(NodeExpansion& b) {
  const std::string norm = b.attributes.choice("norm", {"MAX", "L1", "L2"});
  Tensor* x = b.cast(b.input(0), Float32);
  Tensor* divisor = b.add(norm == "MAX" ? "ReduceMax" : "Reduce" + norm, {x, Integers{-1}});
  return {b.add("Div", {x, b.add("Where", {b.add("Equal", {divisor, 0.0}), 1.0, divisor})})};
}

Tensors binarizer(NodeExpansion& b) {
  Tensor* x = b.input(0);
  Tensor* compared = isReal(x->type()) ? x : b.cast(x, Float32);
  return {b.cast(b.add("Greater", {compared, double{b.attributes.real("threshold", 0)}}), x->type())};
}

Tensors imputer(NodeExpansion& b) {
  Tensor* x = b.input(0);
  const bool hasFloats = isReal(x->type());
  const float marker = b.attributes.real("replaced_value_float", 0);
  Tensor* isMissing =
      !hasFloats
          ? b.add("Equal", {b.toInt64(x), wholeNumber(b.attributes.integer("replaced_value_int64", 0))})
      : std::isnan(marker) ? b.add("IsNaN", {x})
                           : b.add("Equal", {x, double{marker}});
  const Array values = b.list(hasFloats ? "imputed_value_floats" : "imputed_value_int64s");
  return {b.add("Where", {isMissing, values.converted(x->type()), x})};
}

Tensors arrayFeatureExtractor(NodeExpansion& b) {
  Tensor* x = b.input(0)->rank() == 1 ? b.withAxes(b.input(0), {0}) : b.input(0);
  return {b.add("Gather", {x, b.add("Reshape", {b.input(1), Integers{-1}})}, {{"axis", -1}})};
}

/// Each input is cut, or padded with zeros, to its stated number of features.
Tensors featureVectorizer(NodeExpansion& b) {
  const Integers widths = b.attributes.integers("inputdimensions");
  std::vector<Source> parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    Tensor* x = featureRows(b, Float32, i);
    Tensor* missing = b.add("Sub", {Integers{widths[i]}, b.sizeOf(x, 1)});
    parts.emplace_back(b.add("Pad", {x, b.add("Concat", {Integers{0, 0, 0}, missing}, {{"axis", 0}})}));
  }
  if (parts.empty() || b.optional(widths.size()))
    throw InputError("its inputdimensions must have an entry for each input");
  return {b.add("Concat", parts, {{"axis", 1}})};
}

void expectNoStrings(const NodeExpansion& b) {
  for (const auto& [name, value] : b.attributes) {
    if (name.ends_with("_strings"))
      throw InputError("its ", name, " are strings, which kiln does not have; encode them before the model");
  }
}

Tensors oneHotEncoder(NodeExpansion& b) {
  expectNoStrings(b);
  return {b.cast(b.add("Equal", {b.withAxes(b.toInt64(b.input(0)), {-1}), b.list("cats_int64s")}), Float32)};
}

Tensors labelEncoder(NodeExpansion& b) {
  expectNoStrings(b);
  const auto listOf = [&](const std::string& stem) {
    for (const char* kind : {"_int64s", "_floats"}) {
      if (b.attributes.contains(stem + kind)) return b.list(stem + kind);
    }
    return b.list(stem + "_tensor");
  };
  Tensor* keys = b.graph().addWeight(listOf("keys"));
  const Array values = listOf("values");
  if (keys->shape() != toShape(values.shape()))
    throw InputError("it has ", keys->shape(), " keys, but ", values.shape(), " values");
  const Array fallback =
      b.attributes.contains("default_tensor") ? b.list("default_tensor")
      : isReal(values.type())
          ? Array::ofReals(values.type(), {}, {b.attributes.real("default_float", -0.0F)})
          : Array::ofIntegers(values.type(), {}, {b.attributes.integer("default_int64", -1)});
  Tensor* x = b.withAxes(b.input(0), {-1});
  Tensor* matches = b.add("Equal", {x, keys});
  if (isReal(keys->type()))
    matches = b.add("Or", {matches, b.add("And", {b.add("IsNaN", {x}), b.add("IsNaN", {keys})})});
  matches = b.cast(matches, Int32);
  Tensor* isKnown = b.cast(b.add("ReduceMax", {matches, Integers{-1}}, {{"keepdims", 0}}), Bool);
  Tensor* found = b.add("Gather", {values, b.add("ArgMax", {matches}, {{"axis", -1}, {"keepdims", 0}})});
  return {b.add("Where", {isKnown, found, Array(fallback.type(), {}, fallback.bytes())})};
}

Tensors zipMap(NodeExpansion& b) {
  const bool hasStrings = b.attributes.contains("classlabels_strings");
  b.graph().getIr().info().notices.push_back(concat(
      "the output ", quote(b.outputName()), " is a tensor with a column for each class, in the order of ",
      hasStrings ? "classlabels_strings" : "classlabels_int64s", ", and not ZipMap's list of maps"));
  return {b.input(0)->rank() == 1 ? b.withAxes(b.input(0), {0}) : b.input(0)};
}

}  // namespace

OperatorTable featureOperators() {
  return {
      {"ArrayFeatureExtractor", {arrayFeatureExtractor, 2}},
      {"Binarizer", {binarizer, 1, {"threshold"}}},
      {"FeatureVectorizer", {featureVectorizer, SIZE_MAX, {"inputdimensions"}}},
      {"Imputer",
       {imputer,
        1,
        {"imputed_value_floats", "imputed_value_int64s", "replaced_value_float", "replaced_value_int64"}}},
      {"LabelEncoder",
       {labelEncoder,
        1,
        {"classes_strings", "default_float", "default_int64", "default_string", "default_tensor",
         "keys_floats", "keys_int64s", "keys_strings", "keys_tensor", "values_floats", "values_int64s",
         "values_strings", "values_tensor"}}},
      {"Normalizer", {normalizer, 1, {"norm"}}},
      // A kernel cannot fail, so an unknown category gives zeros whatever `zeros` says.
      {"OneHotEncoder", {oneHotEncoder, 1, {"cats_int64s", "cats_strings", "zeros"}}},
      {"Scaler", {scaler, 1, {"offset", "scale"}}},
      {"ZipMap", {zipMap, 1, {"classlabels_int64s", "classlabels_strings"}}},
  };
}

}  // namespace kiln
