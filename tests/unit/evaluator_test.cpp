#include "kiln/kernel/evaluator.h"

#include <numeric>

#include <doctest/doctest.h>

using namespace kiln;

namespace {

using Numbers = std::vector<int64_t>;

/// Each element is its own offset, modulo `period`.
Array counting(ElementType type, const Numbers& shape, int64_t period = INT64_MAX) {
  Numbers values(countElements(shape));
  std::iota(values.begin(), values.end(), 0);
  for (int64_t& value : values) value %= period;
  return Array::ofIntegers(type, shape, values);
}

int64_t countWrong(const Stage& stage, const std::function<int64_t(const Numbers&)>& expected) {
  const Numbers shape = evaluate(stage.shape);
  const Numbers actual = evaluateStage(stage).integers();
  REQUIRE(std::ssize(actual) == countElements(shape));
  Numbers at(shape.size());
  int64_t wrong = 0;
  for (const int64_t element : actual) {
    wrong += element == expected(at) ? 0 : 1;
    for (size_t axis = at.size(); axis-- > 0;) {
      at[axis] = (at[axis] + 1) % shape[axis];
      if (at[axis] > 0) break;
    }
  }
  return wrong;
}

}  // namespace

TEST_CASE("a transposition is right however its shape is cut into blocks and tasks") {
  for (const Numbers& shape : {Numbers{1, 1, 1}, {3, 5, 7}, {2, 1, 1031}, {1033, 3, 1}, {131, 67, 37}}) {
    Program program;
    const Stage& source = program.constant(counting(ElementType::Int32, {shape[2], shape[0], shape[1]}));
    const Stage& moved = program.compute(source.type, toShape(shape),
                                         [&](const Indices& at) { return source({at[2], at[0], at[1]}); });
    CHECK(countWrong(moved,
                     [&](const Numbers& at) { return (at[2] * shape[0] + at[0]) * shape[1] + at[1]; }) == 0);
  }
}

TEST_CASE("divisions and guards follow the position from one block to the next") {
  for (const ElementType type : {ElementType::Int8, ElementType::Float16, ElementType::Float32}) {
    Program program;
    const Stage& source = program.constant(counting(type, {41, 7, 43}, 101));
    const Stage& packed = program.compute(type, {6, 305, 8}, [&](const Indices& at) {
      const Expr row = at[0] * 8 + at[2];
      const Expr step = at[1] - 2;
      return guard({40 - row, step, 300 - step}, source({row, mod(step, 7), floorDiv(step, 7)}),
                   number(type, -3));
    });
    CHECK(countWrong(packed, [](const Numbers& at) {
            const int64_t row = at[0] * 8 + at[2];
            const int64_t step = at[1] - 2;
            return row > 40 || step < 0 || step > 300 ? -3 : ((row * 7 + step % 7) * 43 + step / 7) % 101;
          }) == 0);
  }
}

TEST_CASE("nested sums see every value of their variables") {
  Program program;
  const Stage& matrix = program.constant(counting(ElementType::Float32, {4, 3}, 5));
  const Stage& filters = program.constant(counting(ElementType::Float32, {700, 3, 3}, 11));
  const Stage& transformed = program.compute(filters.type, {4, 4, 700}, [&](const Indices& at) {
    const Indices tap = program.indices({3, 3});
    const Value row =
        reduce(Opcode::Add, {tap[1]}, filters({at[2], tap[0], tap[1]}) * matrix({at[1], tap[1]}));
    return reduce(Opcode::Add, {tap[0]}, matrix({at[0], tap[0]}) * row);
  });
  const auto expected = [](const Numbers& at) {
    int64_t sum = 0;
    for (int64_t tap = 0; tap < 9; ++tap)
      sum += (at[0] * 3 + tap / 3) % 5 * ((at[2] * 9 + tap) % 11) * ((at[1] * 3 + tap % 3) % 5);
    return sum;
  };
  CHECK(countWrong(transformed, expected) == 0);
}

TEST_CASE("two lookups that share a body keep their own results") {
  Program program;
  const Stage& table = program.constant(counting(ElementType::Int64, {50}));
  const Stage& positions = program.constant(counting(ElementType::Int64, {2500}, 61));
  const Expr entry = program.index(50);
  const Value body = table({entry}) * 3;
  const Stage& difference = program.compute(table.type, {2499}, [&](const Indices& at) {
    return lookup(positions({at[0] + 1}), entry, body) - lookup(positions(at), entry, body);
  });
  const auto found = [](int64_t at) { return 3 * std::min<int64_t>(at % 61, 49); };
  CHECK(countWrong(difference, [&](const Numbers& at) { return found(at[0] + 1) - found(at[0]); }) == 0);
}

TEST_CASE("a scatter makes each update once, though its blocks overlap") {
  Program program;
  const Stage& base = program.pin(program.constant(counting(ElementType::Int32, {5})));
  const Expr update = program.index(1031);
  const Stage& counts = program.compute(base.type, base.shape, [&](const Indices&) {
    return scatter(base, {}, {update}, cast(indexValue(mod(update, 5)), ElementType::Int32),
                   number(base.type, 1), Opcode::Add);
  });
  CHECK(evaluateStage(counts).integers() == Numbers{207, 207, 208, 209, 210});
}
