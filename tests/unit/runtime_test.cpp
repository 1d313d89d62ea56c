// One context over many runs, which the command line never does.
#include "kiln/runtime.h"

#include <cstring>

#include <doctest/doctest.h>

#include "lib/codegen/compile.h"
#include "lib/ops/ops.h"

using namespace kiln;

namespace {

/// y = concat(x, -x), for any length.
std::string doublingBundle(const std::string& target) {
  registerBuiltinOps();
  Ir ir("doubling");
  Graph& graph = ir.getMainGraph();
  Tensor* x = graph.addInput("x", ElementType::Float32, {Expr::size("n")});
  graph.addOutput(graph.add("Concat", {x, graph.add("Neg", {x})}, {{"axis", 0}}));
  std::string bytes;
  writeBundle(compileBundle(ir, targetNamed(target)), [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

}  // namespace

TEST_CASE("a context outlives its module, follows changing sizes, and takes its own output as input") {
  kiln_device* device = nullptr;
  kiln_module* module = nullptr;
  kiln_context* context = nullptr;
  const std::string bundle = doublingBundle("desktop");
  REQUIRE(kiln_device_open(0, &device) == KILN_OK);
  REQUIRE(kiln_module_load_memory(device, bundle.data(), bundle.size(), &module) == KILN_OK);
  CHECK(kiln_context_create(module, "dubling", &context) == KILN_ERROR_USAGE);
  REQUIRE(kiln_context_create(module, "doubling", &context) == KILN_OK);
  kiln_device_free(device);
  kiln_module_free(module);

  std::vector<float> expected{1, 2, 3};
  const int64_t length = 3;
  const kiln_tensor first{nullptr, KILN_FLOAT32, 1, &length, expected.data(), 12};
  kiln_tensor tensor = first;
  for (int round = 0; round < 12; ++round) {
    REQUIRE(kiln_context_run(context, &tensor, 1) == KILN_OK);
    REQUIRE(kiln_context_output(context, 0, &tensor) == KILN_OK);
    tensor.name = "x";
    for (const float value : std::vector(expected)) expected.push_back(-value);
    REQUIRE(tensor.bytes == 4 * expected.size());
    CHECK(std::memcmp(tensor.data, expected.data(), tensor.bytes) == 0);
  }

  const kiln_tensor shortOfBytes{nullptr, KILN_FLOAT32, 1, &length, expected.data(), 8};
  CHECK(kiln_context_run(context, &shortOfBytes, 1) == KILN_ERROR_INPUT);
  CHECK(std::string(kiln_last_error()).find("'x' has 8 bytes") != std::string::npos);
  CHECK(kiln_context_output(context, 1, &tensor) == KILN_ERROR_USAGE);
  kiln_context_free(context);
}

TEST_CASE("null handles are errors") {
  kiln_module* module = nullptr;
  CHECK(kiln_module_load(nullptr, "x", &module) == KILN_ERROR_USAGE);
  CHECK(kiln_context_run(nullptr, nullptr, 0) == KILN_ERROR_USAGE);
  CHECK(kiln_context_input_count(nullptr) == 0);
}
