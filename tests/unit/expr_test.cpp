#include <random>

#include <doctest/doctest.h>

#include "kiln/support/error.h"
#include "lib/expr/float_sizes.h"
#include "lib/expr/named_sizes.h"

using namespace kiln;

namespace {

/// An expression, and its value worked out without the simplifier.
struct Sample {
  Expr expr;
  int64_t value;
};

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {
    for (const char* name : {"m", "n"}) {
      values[name] = pick(1, 9);
      sizes_.push_back({Expr::size(name), values[name]});
    }
    for (const char* name : {"i", "j", "k"}) {
      const Sample extent = divisor();
      values[name] = pick(0, extent.value - 1);
      indices_.push_back({Expr::index(name, extent.expr), values[name]});
    }
  }

  Sample make(int depth) {
    if (depth == 0) {
      const int64_t constant = pick(-9, 9);
      return pick(0, 3) == 0   ? Sample{constant, constant}
             : pick(0, 3) == 0 ? sizes_[pick(0, 1)]
                               : indices_[pick(0, 2)];
    }
    const Sample a = make(depth - 1);
    const Sample b = make(static_cast<int>(pick(0, depth - 1)));
    const Sample d = divisor();
    const int64_t rest = (a.value % d.value + d.value) % d.value;
    switch (pick(0, 7)) {
      case 0: return {a.expr - b.expr, a.value - b.value};
      case 1: return {floorDiv(a.expr, d.expr), (a.value - rest) / d.value};
      case 2: return {mod(a.expr, d.expr), rest};
      case 3: return {min(a.expr, b.expr), std::min(a.value, b.value)};
      case 4: return {max(a.expr, b.expr), std::max(a.value, b.value)};
      case 5:
        return {recombine(floorDiv(a.expr, d.expr) * d.expr + mod(a.expr, d.expr) + b.expr),
                a.value + b.value};
      default: return {a.expr * d.expr + b.expr, a.value * d.value + b.value};
    }
  }

  SizeValues values;

 private:
  int64_t pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }

  Sample divisor() {
    const int64_t scale = int64_t{1} << pick(0, 3);
    const int64_t offset = pick(0, 3) / 3;
    const Sample base = pick(0, 1) == 0 ? Sample{1, 1} : sizes_[pick(0, 1)];
    return {(base.expr + 2 * offset) * scale, (base.value + 2 * offset) * scale};
  }

  std::mt19937 random_;
  std::vector<Sample> sizes_;
  std::vector<Sample> indices_;
};

}  // namespace

TEST_CASE("simplifying keeps the value, and what is proved holds") {
  for (unsigned seed = 0; seed < 50000; ++seed) {
    Generator generator(seed);
    const auto [expr, value] = generator.make(1 + static_cast<int>(seed % 4));
    const bool sound = evaluate(expr, generator.values) == value && expr.range().low <= value &&
                       value <= expr.range().high && (value >= 0 || !provablyNonNegative(expr));
    if (!sound) FAIL(concat("seed ", seed, ": ", expr, " should be ", value));
  }
}

TEST_CASE("a size that each layer uses twice stays short, and keeps its value") {
  const auto layer = [](const Expr& size) { return max(size - mod(size, 7), floorDiv(size * 3, 4)) + 1; };
  Expr size = Expr::size("n");
  Expr twin = size;
  Expr value = 1000;
  for (int i = 0; i < 500; ++i) {
    size = layer(size);
    twin = layer(twin);
    value = layer(value);
  }
  CHECK(toString(size).size() < 2000);
  CHECK(size == twin);
  CHECK(size.mentions(Expr::size("n")));
  CHECK(evaluate(size, {{"n", 1000}}) == value.constant());
}

TEST_CASE("a product of many sums does not multiply out") {
  Expr all = 1;
  SizeValues values;
  for (int i = 0; i < 30; ++i) {
    all = all * (Expr::size(concat('n', i)) + 1);
    values[concat('n', i)] = 1;
  }
  CHECK(all.terms().size() < 1000);
  CHECK(evaluate(all, values) == 1 << 30);
}

TEST_CASE("float arithmetic on a size rounds as float32 does, and stays inside its bounds") {
  const Expr length = floatOperation("to_float", {min(Expr::size("n"), 100)});
  const Expr scaled =
      floatOperation("to_integer", {floatOperation("float_mul", {length, bitsOfFloat(0.7F)})});
  CHECK(evaluate(scaled, {{"n", 10}}) == 7);  // in double precision the product is below 7
  CHECK(scaled.range().low == 0);
  CHECK(scaled.range().high == 70);
  const Expr negative = floatOperation("float_sub", {length, bitsOfFloat(50)});
  CHECK(floatOperation("to_integer", {negative}).range().low <= -50);
}

TEST_CASE("a reshape and its inverse cancel, with dynamic sizes too") {
  const Shape shape{Expr::size("batch"), Expr::size("past") + Expr::size("new"), 12, 32};
  const Expr offset = Expr::index("offset", product(shape));
  CHECK(flatten(unflatten(offset, shape), shape) == offset);
  Indices position;
  for (const Expr& extent : shape) position.push_back(Expr::index(concat('i', position.size()), extent));
  CHECK(unflatten(flatten(position, shape), shape) == position);
}

TEST_CASE("a lane stays out of a division by a multiple of the vector") {
  const Expr lane = Expr::index("lane", 8);
  const Expr element = Expr::index("vector", 48) * 8 + lane;
  CHECK_FALSE(floorDiv(element, 32).mentions(lane));
  CHECK_FALSE((mod(element, 32) - lane).mentions(lane));
}

TEST_CASE("overflow is an error") {
  CHECK_THROWS_AS(Expr(INT64_MAX) + 1, InputError);
  CHECK_THROWS_AS(evaluate(Expr::size("n") * (INT64_MAX / 2), {{"n", 3}}), InputError);
}
