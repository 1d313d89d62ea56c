// What each schedule writes, before any pass. The tests in tests/kernels check the results on a device.
#include <doctest/doctest.h>

#include "kiln/ir/custom_op.h"
#include "lib/schedule/candidates.h"
#include "lib/schedule/write_shader.h"
#include "lib/shader/passes/passes.h"
#include "tests/unit/kernels.h"

using namespace kiln;
using namespace kiln::test;
using codegen::Schedule;
using Kind = Schedule::Kind;
using Code = shader::Op;

namespace {

struct Written {
  Schedule schedule;
  shader::Shader shader;
};

/// The first kernel that has a candidate of this kind, under that candidate.
Written write(LoweredModel model, const std::string& targetName, Kind kind, bool usesMatrices = false) {
  const Target& target = targetNamed(targetName);
  for (LoweredKernel& kernel : model.kernels) {
    for (const Schedule& schedule : codegen::candidateSchedules(kernel, target)) {
      if (schedule.kind != kind) continue;
      prepareWeights(kernel, schedule, target, model);
      return {schedule, writeShader(kernel, schedule, target, model.program, usesMatrices).shader};
    }
  }
  throw std::logic_error("no kernel has such a schedule");
}

int64_t needlessBarriers(shader::Shader shader) {
  const int64_t before = count(shader, Code::Barrier);
  removeNeedlessBarriers(shader);
  return before - count(shader, Code::Barrier);
}

int64_t invocations(const shader::Shader& shader) {
  return (shader.grid[0] * shader.grid[1] * shader.grid[2]).constant() * shader.workgroupSize;
}

Tensor* negate(GraphBuilder& b, const Tensors& x) { return b.add("Neg", {x[0]}); }

}  // namespace

TEST_CASE("a map covers its elements, and ends the invocations that are left over") {
  const auto [schedule, shader] = write(lowered("desktop", {{1001}}, negate), "desktop", Kind::Map);
  CHECK(invocations(shader) == 1024);
  CHECK(count(shader, Code::Return) == 1);
  CHECK(count(shader, Code::Store) == 1);
  CHECK(count(write(lowered("desktop", {{1024}}, negate), "desktop", Kind::Map).shader, Code::Return) == 0);
}

TEST_CASE("a register tile loads each row and each vector once for each step") {
  const auto [tile, shader] =
      write(lowered("cpu", {{48, 256}, {256, 48}}, matmul), "cpu", Kind::RegisterTiles);
  REQUIRE(tile.rows * tile.vectors == 12);
  const int64_t steps = count(shader, Code::Fma) / 12;
  CHECK(steps > 1);
  CHECK(count(shader, Code::Load) == steps * (tile.rows + tile.vectors));
  CHECK(invocations(shader) * 12 == 48 * 48);
  CHECK(count(shader, Code::Barrier) == 0);
}

TEST_CASE("shared tiles wait once after filling a slab and once after using it") {
  const auto [tile, shader] =
      write(lowered("desktop", {{2048, 64}, {64, 2048}}, matmul), "desktop", Kind::SharedTiles);
  CHECK(invocations(shader) * tile.rows * tile.vectors == 2048 * 2048);
  CHECK(count(shader, Code::Barrier) == 2);
  CHECK(needlessBarriers(shader) == 0);
}

TEST_CASE("the barrier after a matmul's only slab is removed") {
  const auto [tile, shader] =
      write(lowered("desktop", {{2048, 8}, {8, 2048}}, matmul), "desktop", Kind::SharedTiles);
  CHECK(needlessBarriers(shader) == 1);
}

TEST_CASE("a small matmul shares out its depth, to have a workgroup for every core") {
  const auto [tile, shader] =
      write(lowered("desktop", {{49, 512}, {512, 320}}, matmul), "desktop", Kind::SharedTiles);
  CHECK(tile.partitions > 1);
  CHECK(shader.grid[0].constant() >= targetNamed("desktop").cores);
}

TEST_CASE("cooperative matrices load the next slab before they multiply this one") {
  const auto [tile, shader] =
      write(lowered("desktop", {{2048, 256}, {256, 2048}}, matmul, ElementType::Float16), "desktop",
            Kind::SharedTiles, true);
  CHECK(tile.rows * tile.groupRows == 128);
  CHECK(count(shader, Code::Fma) == 0);
  const auto loop = std::ranges::find(shader.code, Code::Loop, &shader::Instruction::op);
  const auto next = [&](Code op) {
    return std::ranges::find(loop, shader.code.end(), op, &shader::Instruction::op);
  };
  CHECK(next(Code::Load) < next(Code::MatrixMultiply));
  CHECK(next(Code::MatrixMultiply) < next(Code::Put));
}

TEST_CASE("a matmul of bytes takes four steps in one dot product") {
  const Recipe recipe = [](GraphBuilder& b, const Tensors& x) {
    return b.add("MatMulInteger", {x[0], x[1]});
  };
  const auto written = [&](bool hasInstruction) {
    return write(lowered("desktop", {{2048, 256}, {256, 2048}}, recipe, ElementType::Int8), "desktop",
                 Kind::SharedTiles, hasInstruction);
  };
  const auto [tile, shader] = written(true);
  CHECK(count(shader, Code::DotProduct) == shader::quad * tile.rows * tile.vectors);
  CHECK(count(written(false).shader, Code::DotProduct) == 0);
}

TEST_CASE("attention over a prompt has two matmuls for each block of keys") {
  const auto [tile, shader] = write(lowered("desktop", {{512, 64}, {64, 512}, {512, 64}}, attention),
                                    "desktop", Kind::AttentionTiles);
  CHECK(shader.grid[0] * tile.rows * tile.groupRows == 512);
  CHECK(std::ranges::none_of(shader.arrays,
                             [](const shader::Array& array) { return array.count == 512 * 512; }));
}

TEST_CASE("a matrix-vector product shares its depth, and combines the parts once") {
  const auto [schedule, shader] =
      write(lowered("desktop", {{1, 256}, {256, 512}}, matmul), "desktop", Kind::MatrixVector);
  CHECK(invocations(shader) * schedule.vectors == 512 * schedule.partitions);
  CHECK(count(shader, Code::Barrier) - needlessBarriers(shader) == 1);
}

TEST_CASE("a row is reduced with the best that the target has") {
  const auto rows = [](const char* target) {
    return write(lowered(target, {{7, 300}}, softmax), target, Kind::Rows).shader;
  };
  const shader::Shader bySubgroups = rows("desktop");
  CHECK(bySubgroups.grid[0] == 7);
  CHECK(count(bySubgroups, Code::SubgroupReduce) > 0);
  CHECK(count(bySubgroups, Code::Barrier) == 2);
  CHECK(needlessBarriers(bySubgroups) == 0);
  CHECK(count(rows("portable"), Code::SubgroupReduce) == 0);
  CHECK(needlessBarriers(rows("portable")) == 0);
  CHECK(count(rows("cpu"), Code::ShuffleXor) == 6);
  CHECK(count(rows("cpu"), Code::Barrier) == 0);
}

TEST_CASE("attention stores no scores, and shares out the keys of a lone query") {
  const auto [schedule, shader] =
      write(lowered("desktop", {{1, 16}, {16, 500}, {500, 16}}, attention), "desktop", Kind::Attention);
  CHECK(schedule.partitions > 1);
  CHECK(std::ranges::none_of(shader.arrays, [](const shader::Array& array) { return array.count == 500; }));
  CHECK(count(shader, Code::Barrier) - needlessBarriers(shader) <= 10);
}

TEST_CASE("a scatter that adds walks the updates that may collide in order") {
  const auto scatter = [](const char* reduction) {
    const Recipe recipe = [=](GraphBuilder& b, const Tensors& x) {
      return b.add("ScatterElements", {x[0], b.add("Cast", {x[1]}, toType(ElementType::Int32)), x[1]},
                   {{"reduction", reduction}});
    };
    return write(lowered("desktop", {{9, 4}, {6, 4}}, recipe), "desktop", Kind::Scatter).shader;
  };
  CHECK(count(scatter("add"), Code::Loop) == 1);
  CHECK(count(scatter("none"), Code::Loop) == 0);
}

TEST_CASE("a plugin's code gets a loader and a shape for each input") {
  registerCustomOp(
      {.domain = "test.schedules",
       .type = "Twice",
       .shapeRule =
           [](const Op& op) { return std::vector<Facts>{{op.input(0)->type(), op.input(0)->shape()}}; },
       .glsl = [](const Op&) { return "return input0(index) + input1(index);"; }});
  const Recipe recipe = [](GraphBuilder& b, const Tensors& x) {
    return b.add("test.schedules.Twice", {x[0], x[1]});
  };
  const auto [schedule, shader] = write(lowered("desktop", {{5}, {5}}, recipe), "desktop", Kind::Plugin);
  CHECK(count(shader, Code::Function) == 2);
  CHECK(count(shader, Code::PluginArray) == 3);
}

TEST_CASE("a matmul with dynamic rows also holds a schedule for few of them") {
  const auto [schedule, shader] =
      write(lowered("desktop", {{Expr::size("n"), 256}, {256, 512}}, matmul), "desktop", Kind::SharedTiles);
  CHECK(count(shader, Code::Else) == 1);
  CHECK(evaluate(shader.grid[0], {{"n", 1}}) == 512 / 16);
}
