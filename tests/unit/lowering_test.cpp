#include <doctest/doctest.h>

#include "lib/lower/analysis.h"
#include "lib/lower/split_keys.h"
#include "tests/unit/kernels.h"

using namespace kiln;
using namespace kiln::test;

TEST_CASE("elementwise operators and views fuse into one map") {
  const auto model = lowered("desktop", {{4, 6}, {6, 4}}, [](GraphBuilder& b, const Tensors& x) {
    return b.add("Tanh", {b.add("Add", {x[0], b.add("Transpose", {x[1]})})});
  });
  REQUIRE(model.kernels.size() == 1);
  CHECK(model.kernels[0].as<Map>());
  CHECK_FALSE(model.kernels[0].reduction);
}

TEST_CASE("a matmul takes its epilogue, and knows its rows, columns and batch") {
  const auto model = lowered("cpu", {{3, 20, 16}, {3, 16, 24}},
                             [](GraphBuilder& b, const Tensors& x) { return b.add("Relu", {matmul(b, x)}); });
  REQUIRE(model.kernels.size() == 1);
  const auto* contraction = model.kernels[0].as<Contraction>();
  REQUIRE(contraction);
  CHECK(contraction->sharedAxes == std::vector<size_t>{0});
  CHECK(contraction->rowAxes == std::vector<size_t>{1});
  CHECK(contraction->columnAxes == std::vector<size_t>{2});
}

TEST_CASE("a softmax is one kernel with two reductions for each row") {
  const auto model = lowered("desktop", {{5, 100}}, softmax);
  REQUIRE(model.kernels.size() == 1);
  const auto* rows = model.kernels[0].as<Statistics>();
  REQUIRE(rows);
  CHECK(rows->reductions.size() == 2);
  CHECK(rows->alongRow == std::vector<size_t>{1});
}

TEST_CASE("attention is one kernel, unless its heads are too wide for registers") {
  const auto isAttention = [](const LoweredKernel& kernel) { return kernel.as<Attention>() != nullptr; };
  const auto fused = lowered("desktop", {{40, 16}, {16, 50}, {50, 16}}, attention);
  CHECK(std::ranges::count_if(fused.kernels, isAttention) == 1);
  CHECK(std::ranges::none_of(fused.kernels,
                             [](const LoweredKernel& kernel) { return kernel.as<Contraction>(); }));
  CHECK(std::ranges::none_of(lowered("desktop", {{40, 512}, {512, 50}, {50, 512}}, attention).kernels,
                             isAttention));
}

TEST_CASE("a deep matmul with few results is split on a GPU, and not on a CPU") {
  const std::vector<Shape> shapes{{64, 4096}, {4096, 64}};
  CHECK(lowered("desktop", shapes, matmul).kernels.size() == 2);
  CHECK(lowered("cpu", shapes, matmul).kernels.size() == 1);
}

TEST_CASE("fusion stays within the target's bindings") {
  const Recipe sum = [](GraphBuilder& b, const Tensors& x) {
    Tensor* total = x[0];
    for (size_t i = 1; i < x.size(); ++i) total = b.add("Add", {total, x[i]});
    return total;
  };
  const std::vector<Shape> six(6, {32});
  CHECK(lowered("desktop", six, sum).kernels.size() == 1);
  CHECK(lowered("portable", six, sum).kernels.size() > 1);
}

TEST_CASE("a sum over a dynamic length has a workgroup for each piece on a GPU") {
  const Recipe sum = [](GraphBuilder& b, const Tensors& x) { return b.add("ReduceSum", {x[0]}); };
  const auto model = lowered("desktop", {{Expr::size("n")}}, sum);
  REQUIRE(model.kernels.size() == 2);
  CHECK(evaluate(product(model.kernels[0].stage->shape), {{"n", 1 << 20}}) == 256);
  CHECK(lowered("cpu", {{Expr::size("n")}}, sum).kernels.size() == 1);
}

TEST_CASE("the keys of attention are split only while there are few queries and many keys") {
  const auto split = [](const Expr& queries, const Expr& keys) -> Expr {
    auto model = lowered("desktop", {{queries, 16}, {16, keys}, {keys, 16}}, attention);
    const auto parts = splitKeys(model.kernels.back(), targetNamed("desktop"), model.program);
    return parts ? parts->isUsed : 0;
  };
  const Expr q = Expr::size("q");
  const Expr isUsed = split(q, Expr::size("k"));
  CHECK(evaluate(isUsed, {{"q", 1}, {"k", 2048}}) == 1);
  CHECK(evaluate(isUsed, {{"q", 1}, {"k", 100}}) == 0);
  CHECK(evaluate(isUsed, {{"q", 64}, {"k", 2048}}) == 0);
  CHECK(split(q, q) == 0);
}

TEST_CASE("a chain of scatters works in one tensor") {
  const auto model = lowered("cpu", {{8, 4}, {1, 4}}, [](GraphBuilder& b, const Tensors& x) {
    Tensor* result = x[0];
    for (const int64_t row : {1, 5, 2})
      result = b.add("ScatterND", {result, Array::ofIntegers(ElementType::Int64, {1, 1}, {row}), x[1]});
    return b.add("Neg", {result});
  });
  std::set<const Stage*> owners;
  for (const LoweredKernel& kernel : model.kernels) {
    if (kernel.as<Scatter>()) owners.insert(&ownerOf(*kernel.stage));
  }
  CHECK(owners.size() == 1);
}

TEST_CASE("a recurrent layer is a serial loop only while its trips are small") {
  const Recipe layer = [](GraphBuilder& b, const Tensors& x) {
    return b.add("RNN", {x[0], x[1], x[2]}, {{"hidden_size", 32}});
  };
  const auto model = lowered("desktop", {{100, Expr::size("batch"), 8}, {1, 32, 8}, {1, 32, 32}}, layer);
  REQUIRE(model.serialLoops.size() == 1);
  CHECK(evaluate(model.serialLoops[0].isUsed, {{"batch", 1}}) == 1);
  CHECK(evaluate(model.serialLoops[0].isUsed, {{"batch", 4096}}) == 0);
  CHECK(lowered("desktop", {{100, 4096, 8}, {1, 32, 8}, {1, 32, 32}}, layer).serialLoops.empty());
}

TEST_CASE("float16 is stored in 32 bits between the kernels of a SIMD target") {
  const Recipe twice = [](GraphBuilder& b, const Tensors& x) {
    return b.add("MatMul", {matmul(b, x), x[1]});
  };
  const std::vector<Shape> shapes{{20, 16}, {16, 16}};
  const auto model = lowered("cpu", shapes, twice, ElementType::Float16);
  CHECK(model.kernels.front().stage->type == ElementType::Float32);
  CHECK(model.kernels.back().stage->type == ElementType::Float16);
  CHECK(lowered("desktop", shapes, twice, ElementType::Float16).kernels.front().stage->type ==
        ElementType::Float16);
}
