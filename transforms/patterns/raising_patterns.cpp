// Recognises activations and norms that an exporter wrote as several operators, and restores the single one.
#include <numbers>

#include "kiln/ir/decomposition.h"
#include "transforms/patterns/patterns.h"

namespace kiln::patterns {
namespace {

using namespace form;
using namespace std::numbers;

/// Matches x * (1 + curve) / 2, however it is bracketed.
bool raiseGelu(Match& match, Tensor*& x, const Form& curve, const char* approximate) {
  const Form gate = op("Add", {curve, number(1)});
  const auto halved = [](const Form& inner) {
    return either(op("Mul", {inner, number(0.5)}), op("Div", {inner, number(2)}));
  };
  const Form whole = either(halved(op("Mul", {gate, any(x)})),
                            either(op("Mul", {gate, halved(any(x))}), op("Mul", {halved(gate), any(x)})));
  return match.matches(whole) && isReal(x->type()) &&
         match.replace(match.add("Gelu", {x}, {{"approximate", approximate}}));
}

bool raiseExactGelu(Match& match) {
  Tensor* x = nullptr;
  return raiseGelu(
      match, x,
      op("Erf", {either(op("Div", {any(x), number(sqrt2)}), op("Mul", {any(x), number(1 / sqrt2)}))}),
      "none");
}

Form squared(Tensor*& x) { return either(op("Pow", {any(x), number(2)}), op("Mul", {any(x), any(x)})); }

bool raiseTanhGelu(Match& match) {
  Tensor* x = nullptr;
  const Form cube = either(op("Pow", {any(x), number(3)}), op("Mul", {squared(x), any(x)}));
  const Form cubic = op("Add", {op("Mul", {cube, number(0.044715)}), any(x)});
  return raiseGelu(match, x, op("Tanh", {op("Mul", {cubic, number(sqrt2 * inv_sqrtpi)})}), "tanh");
}

bool raiseSilu(Match& match) {
  Tensor* x = nullptr;
  return match.matches(op("Mul", {op("Sigmoid", {any(x)}), any(x)})) &&
         match.replace(match.add("Swish", {x}));
}

/// The expanded form gives 0 for a class that is nearly certain, whereas LogSoftmax keeps its digits.
bool raiseLogSoftmax(Match& match) {
  Tensor* x = nullptr;
  Tensor* most = nullptr;
  Tensor* shifted = nullptr;
  Tensor* sum = nullptr;
  const Form total = named(sum, op("ReduceSum", {op("Exp", {any(shifted)})}));
  if (!match.matches(op("Sub", {any(shifted), op("Log", {total})})) ||
      !match.matches(shifted, op("Sub", {any(x), named(most, op("ReduceMax", {any(x)}))})))
    return false;
  const Integers axes = reducedAxesOf(*sum->producer());
  return axes.size() == 1 && axes == reducedAxesOf(*most->producer()) && sum->rank() == x->rank() &&
         most->rank() == x->rank() && !feedsRounding(match.root().output()) &&
         match.replace(match.add("LogSoftmax", {x}, {{"axis", axes[0]}}));
}

/// For a mean over the last axes with keepdims, returns the first of them as a negative axis.
std::optional<int64_t> firstMeanAxis(const Tensor* mean) {
  const Integers axes = reducedAxesOf(*mean->producer());
  const bool fits = !axes.empty() && mean->producer()->attributes().flag("keepdims", true) &&
                    axes[0] + axes.size() == mean->rank();
  return fits ? std::optional(-std::ssize(axes)) : std::nullopt;
}

Shape normalisedShape(const Tensor* x, int64_t axis) {
  return sublist(x->shape(), positiveAxis(axis, x->rank()));
}

/// Matches x / sqrt(mean(x^2) + epsilon) with a scale of ones, which `absorbParameter` replaces later.
bool raiseNorm(Match& match, bool centred) {
  Tensor* x = nullptr;
  Tensor* variance = nullptr;
  Tensor* epsilon = nullptr;
  const Form shifted = op("Add", {named(variance, op("ReduceMean", {squared(x)})), constant(epsilon)});
  const Form root = op("Sqrt", {shifted});
  const Form inverse = either(either(op("Reciprocal", {root}), op("Div", {number(1), root})),
                              op("Pow", {shifted, number(-0.5)}));
  if (!match.matches(either(op("Div", {any(x), root}), op("Mul", {inverse, any(x)})))) return false;
  const auto axis = firstMeanAxis(variance);
  if (!axis || !scalarValue(epsilon) || !isStatic(normalisedShape(x, *axis)) ||
      arithmeticType(x->type()) != ElementType::Float32)
    return false;

  Tensor* source = nullptr;
  Tensor* mean = nullptr;
  if (centred && !(match.matches(x, op("Sub", {any(source), named(mean, op("ReduceMean", {any(source)}))})) &&
                   firstMeanAxis(mean) == axis))
    return false;
  const Integers shape = evaluate(normalisedShape(x, *axis));
  if (countElements(shape) == 0 || countElements(shape) > 1 << 16 || feedsRounding(match.root().output()))
    return false;
  const Array ones = Array::ofReals(x->type(), shape, std::vector<double>(countElements(shape), 1));
  Attributes attributes{{"axis", *axis}, {"epsilon", static_cast<float>(*scalarValue(epsilon))}};
  if (centred) attributes[raisedMark] = 1;
  return match.replace(match.add(centred ? "LayerNormalization" : "RMSNormalization",
                                 {centred ? source : x, ones}, attributes));
}

bool absorbParameter(Match& match, const std::string& type) {
  Tensor* normed = nullptr;
  Tensor* parameter = nullptr;
  const std::string& root = match.root().type();
  if (root == "Div" || !match.matches(op(root, {named(normed, op(type, {})), any(parameter)}))) return false;
  const Op& norm = *normed->producer();
  if (norm.input(2) || parameter == normed ||
      parameter->shape() != normalisedShape(normed, norm.attributes().integer("axis", -1)))
    return false;
  if (root == "Mul")
    return isFilledWith(norm.input(1), 1) &&
           match.replace(match.add(type, {norm.input(0), parameter}, norm.attributes()));
  return type == "LayerNormalization" &&
         match.replace(match.add(type, {norm.input(0), norm.input(1), parameter}, norm.attributes()));
}

void defineNorm(const char* name, const std::string& type) {
  define(name, {"Add", "Div", "Mul"}, [type](Match& match) {
    for (const Tensor* input : match.root().inputs()) {
      if (input->producer() && input->producer()->type() == type && absorbParameter(match, type)) return true;
    }
    return match.root().type() != "Add" && raiseNorm(match, type == "LayerNormalization");
  });
}

}  // namespace

void registerRaising() {
  define("erf_gelu_pattern", {"Div", "Mul"}, raiseExactGelu);
  define("gelu_pattern", {"Div", "Mul"}, raiseTanhGelu);
  define("log_softmax_pattern", {"Sub"}, raiseLogSoftmax);
  define("silu_pattern", {"Mul"}, raiseSilu);
  defineNorm("layer_norm_pattern", "LayerNormalization");
  defineNorm("rms_norm_pattern", "RMSNormalization");
}

}  // namespace kiln::patterns
