// The builder and each pass of the shader IR, on shaders of a few instructions.
#include <algorithm>

#include <doctest/doctest.h>

#include "kiln/support/error.h"
#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

using enum ElementType;
using enum Opcode;

/// A shader with one source and its result, each of 1,024 elements.
struct Fixture {
  explicit Fixture(const std::string& name, ElementType type = Float32, const Expr& count = 1024)
      : target(targetNamed(name)),
        type(type),
        source(b.array(b.addArray({Array::Space::Source, type, count}))),
        result(b.array(b.addArray({Array::Space::Result, type, count}))),
        local(b.localIndex(target.workgroupSize)) {}

  Id load(const Expr& offset, Id guard = {}) { return b.load(source, type, offset, guard); }
  void store(Id value) { b.store(result, local, value); }
  const Instruction& at(Id id) const { return shader.code[id.index]; }

  std::vector<Instruction> all(Op op) const {
    std::vector<Instruction> found;
    std::ranges::copy_if(shader.code, std::back_inserter(found),
                         [&](const Instruction& each) { return each.op == op; });
    return found;
  }
  size_t count(Op op) const { return all(op).size(); }
  bool calls(const std::string& name) const {
    return std::ranges::count(all(Op::Call), name, &Instruction::name) > 0;
  }
  const Instruction& stored() const {
    return at(std::ranges::find(shader.code, Op::Store, &Instruction::op)->operands[2]);
  }

  const Target& target;
  Shader shader;
  Builder b{shader, target};
  ElementType type;
  Id source;
  Id result;
  Expr local;
};

TEST_CASE("the builder shares a value while it is in scope, and a load while memory is unchanged") {
  Fixture f("desktop");
  Id inside;
  const Id first = f.load(f.local);
  f.b.when(f.b.condition({f.local - 3}), [&] {
    CHECK(f.load(f.local) == first);
    inside = f.load(f.local + 1);
  });
  CHECK(f.load(f.local + 1) != inside);
  const Id shared = f.b.sharedArray(Float32, 128);
  const Id before = f.b.loadShared(shared, 0);
  CHECK(f.b.loadShared(shared, 0) == before);
  f.b.barrier();
  CHECK(f.b.loadShared(shared, 0) != before);
  CHECK(f.load(f.local) == first);
}

TEST_CASE("a variable varies once only some invocations have assigned it") {
  Fixture f("desktop");
  const Variable variable = f.b.declare(f.load(0));
  CHECK_FALSE(f.b.varies(f.b.read(variable)));
  f.b.when(f.b.condition({f.local - 3}), [&] { f.b.assign(variable, f.b.floating(1)); });
  CHECK(f.b.varies(f.b.read(variable)));
}

TEST_CASE("on lavapipe, adjacent lanes load and store as one vector") {
  Fixture f("cpu");
  f.store(f.b.apply(Add, {f.load(f.local + 8), f.load(f.local * 3)}));
  workAroundLavapipe(f.shader, f.target);
  const std::vector<Instruction> loads = f.all(Op::Load);
  REQUIRE(loads.size() == 3);
  CHECK((loads[0].expr == 8 && loads[0].type.width == 4));
  CHECK((loads[1].expr == 12 && loads[1].type.width == 4));
  CHECK(loads[2].type.width == 1);
  CHECK(f.count(Op::Store) == 0);
  CHECK(f.shader.bindsResult);
}

TEST_CASE("on lavapipe, a load in a branch that differs by lane is guarded and not widened") {
  Fixture f("cpu");
  f.b.when(f.b.condition({f.local - 3}), [&] { f.store(f.load(f.local - 3)); });
  workAroundLavapipe(f.shader, f.target);
  REQUIRE(f.count(Op::Load) == 1);
  CHECK(f.all(Op::Load)[0].operands[1]);
}

TEST_CASE("each lavapipe workaround follows its own quirk") {
  Fixture f("cpu");
  f.b.block({Op::Apart}, [&](Id) { f.store(f.load(f.local)); });
  Target calmer = f.target;
  calmer.quirks = {.isSlowOnLongBlocks = true};
  workAroundLavapipe(f.shader, calmer);
  CHECK((f.count(Op::If) == 1 && f.count(Op::Apart) == 0));
  CHECK((f.count(Op::Load) == 1 && f.count(Op::Store) == 1));
}

TEST_CASE("four aligned accesses become one, and others stay apart") {
  for (const int start : {0, 1}) {
    Fixture f("desktop");
    for (int i = 0; i < 4; ++i)
      f.b.store(f.result, f.local * 4 + start + i, f.load(f.local * (4 + start) + i));
    vectoriseAccesses(f.shader, f.target);
    CHECK(f.count(Op::Load) == (start == 0 ? 1 : 4));
    CHECK(f.count(Op::Store) == (start == 0 ? 1 : 4));
  }
}

TEST_CASE("bytes are stored directly where the target can, and otherwise atomically in words") {
  for (const bool hasBytes : {true, false}) {
    Fixture f(hasBytes ? "mobile" : "portable", Int8);
    f.store(f.load(f.local));
    lowerStorage(f.shader, f.target);
    CHECK(f.all(Op::Fetch).at(0).format == (hasBytes ? Int8 : Uint32));
    CHECK(f.count(Op::Put) == (hasBytes ? 1 : 0));
    CHECK(f.count(Op::AtomicOr) == (hasBytes ? 0 : 1));
  }
}

TEST_CASE("a guarded load does not branch, and through an address it reads a page of zeros") {
  for (const char* target : {"desktop", "cpu"}) {
    Fixture f(target);
    f.store(f.load(f.local - 3, f.b.condition({f.local - 3})));
    lowerStorage(f.shader, f.target);
    CHECK(f.count(Op::If) == 0);
    CHECK((f.shader.arrays.back().space == Array::Space::Zeros) ==
          (f.target.access == BufferAccess::Addresses));
  }
}

TEST_CASE("division by a size takes a multiplier from the host") {
  Fixture f("desktop");
  const Expr n = Expr::size("n");
  f.store(f.b.index(floorDiv(f.local, n)));
  lowerStorage(f.shader, f.target);
  lowerIndices(f.shader, f.target);
  CHECK(f.calls("quotientBy"));
  REQUIRE(f.shader.sizes.size() == 2);
  CHECK(evaluate(f.shader.sizes[1], {{"n", 7}}) == INT32_MAX / 7);
}

TEST_CASE("sizes that do not fit in the push constants go in the table") {
  Fixture f("portable", Int32);
  for (int i = 0; i < 40; ++i) f.store(f.b.index(Expr::size(concat('n', i))));
  lowerShader(f.shader, f.target);
  CHECK(f.shader.pushConstantBytes(f.target) <= f.target.mostPushConstantBytes);
  CHECK(f.shader.sizes.size() + f.shader.table.size() == 40);
  CHECK(f.count(Op::TableSize) == f.shader.table.size());
}

TEST_CASE("what depends on a growing size is in the table, and the rest in push constants") {
  Fixture f("desktop", Int32);
  const Expr past = Expr::size("past");
  const Expr batch = Expr::size("batch");
  f.store(f.b.index(batch + min(past, batch)));
  lowerShader(f.shader, f.target, {.growingSizes = {past}});
  CHECK(f.shader.sizes == std::vector{batch});
  CHECK(f.shader.table == std::vector{min(past, batch)});
}

TEST_CASE("an array that is larger than a binding is reached through each of its parts") {
  Fixture f("desktop", Float32, 80 << 20);
  f.store(f.load(f.local));
  lowerStorage(f.shader, f.target);
  splitBindings(f.shader, f.target);
  for (const Op op : {Op::Fetch, Op::Put}) {
    REQUIRE(f.count(op) == 3);
    CHECK(f.all(op)[2].number == 2);
  }
}

TEST_CASE("the float contract hides what a driver would fold") {
  Fixture f("desktop");
  const Id x = f.load(0);
  f.store(f.b.apply(Sub, Float32, {x, x}, true));
  enforceFloatContract(f.shader, f.target);
  CHECK(f.stored().isExact);
  CHECK(f.stored().operands[0] != f.stored().operands[1]);
}

TEST_CASE("an exact division multiplies only by the inverse of a power of two") {
  for (const double divisor : {8.0, 3.0}) {
    Fixture f("desktop");
    f.store(f.b.apply(Div, Float32, {f.load(0), f.b.floating(divisor)}, true));
    enforceFloatContract(f.shader, f.target);
    CHECK(f.calls("exactQuotient") == (divisor == 3));
    if (divisor == 8) CHECK(f.at(f.stored().operands[1]).literal.real() == 0.125);
  }
}

TEST_CASE("small integers wrap after each operation, and small floats round at each cast") {
  Fixture f("desktop", Int4);
  f.b.cast(f.b.floating(0.1), Float32, Float16);
  f.store(f.b.apply(Add, Int4, {f.load(0), f.load(1)}));
  lowerSmallTypes(f.shader, f.target);
  REQUIRE(f.stored().op == Op::ExtractBits);
  CHECK(f.at(f.stored().operands[2]).literal.integer() == 4);
  CHECK(f.calls("roundToFloat16"));
}

TEST_CASE("a GPU takes a 4-bit code from its word by way of a byte") {
  const auto bitsExtracted = [](const char* name) {
    const Target target = targetNamed(name);
    Shader shader;
    Builder b(shader, target);
    const Id shifted = b.apply(Opcode::ShiftRight, {b.builtin(Builtin::HiddenZero), b.word(12)});
    b.add({Op::ExtractBits, ElementType::Uint32, {shifted, b.integer(0), b.integer(4)}});
    spreadNibbles(shader, target);
    const Ids& field = shader.code.back().operands;
    return std::pair(shader.code[field[1].index].literal.integer(),
                     shader.code[field[2].index].literal.integer());
  };
  CHECK(bitsExtracted("desktop") == std::pair<int64_t, int64_t>(8, 8));
  CHECK(bitsExtracted("cpu") == std::pair<int64_t, int64_t>(0, 4));
}

TEST_CASE("a target with no int64 computes on pairs of words") {
  Fixture f("portable", Int64);
  f.store(f.b.apply(Mul, {f.load(0), f.b.constant(Int64, Scalar::ofInteger(-2))}));
  lowerShader(f.shader, f.target);
  CHECK(std::ranges::none_of(f.shader.code,
                             [](const Instruction& each) { return byteSize(each.type.element) == 8; }));
  CHECK(f.calls("pairMultiply"));
  const Ids words = f.all(Op::Vector).at(0).operands;
  CHECK(f.at(words[0]).literal.integer() == 0xfffffffe);
  CHECK(f.at(words[1]).literal.integer() == 0xffffffff);
}

TEST_CASE("maths functions come from the library, in their own precision") {
  Fixture f("desktop", Float64);
  f.store(f.b.apply(Exp, {f.load(0)}));
  f.b.apply(Max, {f.b.floating(1), f.b.floating(2)});
  lowerMaths(f.shader, f.target);
  CHECK(f.calls("wideExp"));
  CHECK(f.calls("most"));

  Fixture lacking("desktop", Float64);
  lacking.store(lacking.b.apply(Atan, {lacking.load(0)}));
  CHECK_THROWS_AS(lowerMaths(lacking.shader, lacking.target), InputError);
}

/// Runs a script of shared accesses and returns how many barriers are kept. r and w read and write one array,
/// R and W another, | is a barrier, () a loop and [] an If with : for its else.
size_t keptBarriers(std::string_view script) {
  Fixture f("desktop");
  const Ids arrays{f.b.sharedArray(Float32, 256), f.b.sharedArray(Float32, 256)};
  for (int i = 0; const char step : script) {
    if (step == 'r' || step == 'R') f.b.loadShared(arrays[step == 'R' ? 1 : 0], ++i);
    if (step == 'w' || step == 'W') f.b.storeShared(arrays[step == 'W' ? 1 : 0], f.local, f.b.floating(1));
    if (step == '|') f.b.barrier();
    if (step == '(') f.b.add({.op = Op::Loop, .operands = {f.b.integer(4)}});
    if (step == '[') f.b.add({.op = Op::If, .operands = {f.b.condition({Expr::size("n") - 1})}});
    if (step == ':') f.b.add({Op::Else});
    if (step == ')' || step == ']') f.b.add({Op::End});
  }
  removeNeedlessBarriers(f.shader);
  return f.count(Op::Barrier);
}

TEST_CASE("a barrier is kept only between accesses that conflict") {
  for (const char* needless : {"|w", "w|", "r|r", "w|R", "(r|r)"})
    CHECK_MESSAGE(keptBarriers(needless) == 0, needless);
  for (const char* needed :
       {"w|r", "r|w", "w|w", "w||r", "w|R|r", "w|r|", "w|[r]", "[w]|r", "w[|]r", "(w|)r"})
    CHECK_MESSAGE(keptBarriers(needed) == 1, needed);
  for (const char* twice : {"(w|r|)", "w[|:|]r"}) CHECK_MESSAGE(keptBarriers(twice) == 2, twice);
  // The barrier in the branch may not run, so it cannot stand in for the one after it.
  CHECK(keptBarriers("w[|r]|r") == 2);
}

}  // namespace
}  // namespace kiln::shader
