// Sizes are awkward on purpose, so that tiles overhang and loops have remainders. A few are round, because
// only those get vector accesses.
#include "lib/selftest/cases.h"

#include <cmath>
#include <random>

#include "kiln/ir/builder.h"
#include "lib/ops/ops.h"

namespace kiln {
namespace {

using enum ElementType;

/// Builds one case. Its inputs and weights are the same in every run of kiln.
class Case : public GraphBuilder {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed)
  Case(SelftestCase& result, ElementType type)
      : GraphBuilder(result.ir->getMainGraph(), ""), result_(result), type_(type) {}

  Array values(const Integers& shape, double low, double high, ElementType type) {
    std::vector<double> numbers(product(toShape(shape)).constant());
    for (double& number : numbers) number = low + (high - low) * static_cast<double>(random_()) / 0x1p32;
    return Array::ofReals(type, shape, numbers);
  }
  Array weight(const Integers& shape, double scale) { return values(shape, -scale, scale, type_); }

  Tensor* input(const Array& data) {
    Tensor* tensor =
        graph().addInput(concat('x', graph().inputs().size()), data.type(), toShape(data.shape()));
    for (NamedArrays& sample : result_.samples) sample.emplace(tensor->name(), data);
    return tensor;
  }
  Tensor* input(const Integers& shape) { return input(weight(shape, 1)); }
  /// The case is run with few rows and with many, which take different branches of a kernel.
  Tensor* dynamicInput(int64_t columns) {
    result_.samples = {{{"x", weight({3, columns}, 1)}}, {{"x", weight({70, columns}, 1)}}};
    return graph().addInput("x", type_, {Expr::size("rows"), columns});
  }

  /// A layer's weight, in blocks of 32 along its depth.
  Tensor* quantised(int64_t depth, int64_t columns, ElementType codes) {
    const Integers blocks{(depth + 31) / 32, columns};
    const double levels = codes == Uint4 ? 16 : 256;
    return add("DequantizeLinear",
               {values({depth, columns}, 0, levels, codes), weight(blocks, 0.2 / levels),
                values(blocks, 0, levels, codes)},
               {{"axis", 0}, {"block_size", 32}});
  }

  /// The output is named after its operator, for the report.
  void output(Tensor* tensor) {
    graph().rename(tensor, result_.ir->uniqueName(tensor->producer()->type()));
    graph().addOutput(tensor);
  }
  void layer(Tensor* x, const Source& weights) {
    Tensor* sums = add("MatMul", {x, weights});
    output(add("Add", {sums, weight({sums->shape().back().constant()}, 1)}));
  }

 private:
  SelftestCase& result_;
  ElementType type_;
  std::mt19937 random_;
};

void convolution(Case& c, int64_t channels, int64_t features, int64_t groups, int64_t stride) {
  // Channels are contiguous, as they are after another convolution.
  Tensor* x = c.add("Transpose", {c.input({2, 9, 11, channels})}, {{"perm", Integers{0, 3, 1, 2}}});
  c.output(c.add("Conv", {x, c.weight({features, channels / groups, 3, 3}, 0.1)},
                 {{"pads", Integers{1, 1, 1, 1}}, {"strides", Integers{stride, stride}}, {"group", groups}}));
}

void attention(Case& c, int64_t queries, int64_t keys, int64_t head, bool isCausal) {
  c.output(c.add("Attention",
                 {c.input({1, 4, queries, head}), c.input({1, 2, keys, head}), c.input({1, 2, keys, head})},
                 {{"is_causal", isCausal ? 1 : 0}}));
}

void rows(Case& c) {
  c.output(c.add("Softmax", {c.input({3, 1003})}));
  c.output(c.add("LayerNormalization", {c.input({5, 384}), c.weight({384}, 1)}));
  c.output(c.add("GroupNormalization", {c.input({2, 12, 5, 7}), c.weight({12}, 1), c.weight({12}, 1)},
                 {{"num_groups", 4}}));
  c.output(c.add("ReduceMean", {c.input({2, 5001}), Integers{1}}));
  c.output(c.add("ArgMax", {c.input({3, 777})}, {{"axis", 1}}));
}

void maps(Case& c) {
  c.output(c.add("Mul", {c.input({5, 36}), c.input({36})}));
  c.output(c.add("Transpose", {c.input({7, 13})}));
  c.output(c.add("MaxPool", {c.add("Transpose", {c.input({1, 9, 11, 8})}, {{"perm", Integers{0, 3, 1, 2}}})},
                 {{"kernel_shape", Integers{3, 3}}, {"pads", Integers{1, 1, 1, 1}}}));
}

void indexing(Case& c) {
  Tensor* x = c.input({9, 37});
  Tensor* places = c.input(c.values({20, 37}, 0, 9, Int64));
  c.output(c.add("ScatterElements", {x, places, c.input({20, 37})}, {{"reduction", "add"}}));
  c.output(c.add("GatherElements", {x, places}));
  c.output(c.add("CumSum", {x, wholeNumber(1)}));
  c.output(c.addOp("TopK", {x, Integers{5}}, {}, 2)->output(1));
}

void sorts(Case& c) {
  c.output(c.addOp("TopK", {c.input({2, 5003}), Integers{7}}, {}, 2)->output(1));
  c.output(c.addOp("TopK", {c.input({1301}), Integers{1000}}, {}, 2)->output(1));
  c.output(c.add("ScatterElements", {c.input({37}), c.input(c.values({700}, 0, 37, Int64)), c.input({700})},
                 {{"reduction", "add"}}));
}

void recurrence(Case& c) {
  c.output(c.add("GRU", {c.input({19, 2, 5}), c.weight({1, 39, 5}, 0.5), c.weight({1, 39, 13}, 0.5)},
                 {{"hidden_size", 13}}));
}

/// Ordinary values, and those at which devices' own functions go wrong.
Array trickyFloats(Case& c) {
  std::vector<double> values = c.weight({97}, 3).reals();
  for (const double value : {0.0, 1e-20, 1e-4, 0.5, 1.0, 2.5, 20.0, 80.0, 1000.0, 12345.678, HUGE_VAL}) {
    values.push_back(value);
    values.push_back(-value);
  }
  values.push_back(NAN);
  return Array::ofReals(Float32, {std::ssize(values)}, values);
}

void unaryFunctions(Case& c) {
  Tensor* x = c.input(trickyFloats(c));
  for (const char* type : {"Acos",    "Acosh", "Asin", "Asinh",    "Atan",  "Atanh", "Cos",        "Cosh",
                           "Elu",     "Erf",   "Exp",  "IsInf",    "IsNaN", "Log",   "Reciprocal", "Round",
                           "Sigmoid", "Sin",   "Sinh", "Softplus", "Sqrt",  "Tan",   "Tanh"})
    c.output(c.add(type, {x}));
}

void binaryFunctions(Case& c) {
  Tensor* x = c.input(trickyFloats(c));
  Tensor* y = c.input(Integers{x->shape()[0].constant()});
  for (const char* type : {"Div", "Max", "Min", "Pow"}) c.output(c.add(type, {x, y}));
  c.output(c.add("Mod", {x, y}, {{"fmod", 1}}));
  // A quotient that is slightly off would be rounded to another whole number here.
  const Array divisors = c.values({1, 50}, 1, 100, Int32).converted(Float32);
  Tensor* multiples = c.add("Mul", {c.input(c.values({50, 1}, 1, 100, Int32).converted(Float32)), divisors});
  c.output(c.add("Floor", {c.add("Div", {multiples, c.input(divisors)})}));
}

void integers(Case& c) {
  for (const auto& [type, most] : {std::pair{Int8, 100.0}, {Int32, 1e9}, {Int64, 1e17}}) {
    Tensor* x = c.input(c.values({67}, -most, most, type));
    Tensor* y = c.input(c.values({67}, 1, std::sqrt(most), type));
    for (const char* name : {"Div", "Mod", "Mul"}) c.output(c.add(name, {x, y}));
  }
}

}  // namespace

std::vector<SelftestCase> selftestCases() {
  registerBuiltinOps();
  std::vector<SelftestCase> cases;
  const auto add = [&](const std::string& name, ElementType type, const std::function<void(Case&)>& build) {
    const double tolerance = type == Float16 ? 4e-3 : 2e-5;
    cases.push_back(
        {name, {.absolute = tolerance, .relative = tolerance}, std::make_unique<Ir>("selftest"), {{}}});
    Case builder(cases.back(), type);
    build(builder);
  };
  for (const ElementType type : {Float32, Float16}) {
    const auto addTyped = [&](const char* name, const std::function<void(Case&)>& build) {
      add(concat(type, ' ', name), type, build);
    };
    addTyped("matmul", [](Case& c) { c.layer(c.input({45, 77}), c.weight({77, 23}, 0.1)); });
    addTyped("matmul of inputs", [](Case& c) { c.layer(c.input({2, 136, 72}), c.input({2, 72, 40})); });
    addTyped("matmul of dynamic rows",
             [](Case& c) { c.layer(c.dynamicInput(200), c.weight({200, 136}, 0.1)); });
    addTyped("matmul of int4", [](Case& c) { c.layer(c.dynamicInput(96), c.quantised(96, 44, Uint4)); });
    addTyped("matmul of int8", [](Case& c) { c.layer(c.input({19, 67}), c.quantised(67, 21, Uint8)); });
    addTyped("convolution", [](Case& c) { convolution(c, 16, 20, 1, 2); });
    addTyped("depthwise convolution", [](Case& c) { convolution(c, 12, 12, 12, 1); });
    addTyped("attention", [](Case& c) { attention(c, 37, 75, 40, false); });
    addTyped("causal attention", [](Case& c) { attention(c, 70, 70, 64, true); });
    addTyped("attention of one query", [](Case& c) { attention(c, 1, 131, 128, false); });
    addTyped("attention over many keys", [](Case& c) { attention(c, 2, 523, 24, false); });
    addTyped("rows", rows);
    addTyped("maps", maps);
  }
  add("convolution of stride 1", Float32, [](Case& c) { convolution(c, 32, 32, 1, 1); });
  add("matmul of bytes", Float32, [](Case& c) {
    c.output(c.add("MatMulInteger",
                   {c.input(c.values({45, 141}, 0, 256, Uint8)), c.values({141, 23}, -128, 128, Int8),
                    c.input(c.values({}, 0, 256, Uint8)), c.values({23}, -128, 128, Int8)}));
  });
  add("convolution of bytes", Float32, [](Case& c) {
    c.output(c.add("ConvInteger",
                   {c.input(c.values({1, 12, 9, 11}, 0, 256, Uint8)),
                    c.values({20, 12, 3, 3}, -128, 128, Int8), c.values({}, 0, 256, Uint8)},
                   {{"pads", Integers{1, 1, 1, 1}}}));
  });
  add("scatters, scans and sorts", Float32, indexing);
  add("long sorts", Float32, sorts);
  add("recurrence", Float32, recurrence);
  add("unary functions", Float32, unaryFunctions);
  add("binary functions", Float32, binaryFunctions);
  add("integers", Float32, integers);
  return cases;
}

}  // namespace kiln
