#include "lib/schedule/emit/workgroup.h"

#include <cmath>

#include "lib/schedule/emit/loops.h"

namespace kiln::codegen {
namespace {

using enum Opcode;
using shader::Builtin;

Id subgroupReduce(Builder& b, Opcode combiner, Id value) {
  return b.add({shader::Op::SubgroupReduce, b[value].type, {value}, combiner});
}

/// Nothing here depends on the size of a subgroup, or on which invocations it holds.
Id combineBySubgroups(Builder& b, Opcode combiner, ElementType type, Id value, Id partials) {
  Id combined = subgroupReduce(b, combiner, value);
  // A subgroup's own minimum and maximum may lose a NaN.
  if (isReal(type) && (combiner == Min || combiner == Max)) {
    const Id hasNan = subgroupReduce(b, Or, b.apply(IsNan, {value}));
    combined = b.select(hasNan, b.floating(NAN), combined);
  }
  const int64_t most = b.shader().workgroupSize;
  b.when(b.builtin(Builtin::IsFirstLane),
         [&] { b.storeShared(partials, b.bind(b.builtin(Builtin::Subgroup), most), combined); });
  b.barrier();
  const Variable total = b.declare(b.loadShared(partials, 0));
  const Id others = b.apply(Sub, {b.builtin(Builtin::SubgroupCount), b.integer(1)});
  b.when(b.apply(Less, {b.integer(0), others}), [&] {
    b.block({.op = shader::Op::Loop, .operands = {others}}, [&](Id other) {
      b.assign(total,
               b.apply(combiner, type, {b.read(total), b.loadShared(partials, b.bind(other, most) + 1)}));
    });
  });
  return b.read(total);
}

Id combineByHalving(Builder& b, Opcode combiner, ElementType type, Id value, Id partials) {
  const int64_t width = b.shader().workgroupSize;
  const Expr local = b.localIndex(width);
  b.storeShared(partials, local, value);
  b.barrier();
  for (int64_t distance = width / 2; distance > 0; distance /= 2) {
    b.when(b.condition({distance - 1 - local}), [&] {
      b.storeShared(
          partials, local,
          b.apply(combiner, type, {b.loadShared(partials, local), b.loadShared(partials, local + distance)}));
    });
    b.barrier();
  }
  return b.loadShared(partials, 0);
}

}  // namespace

Id combineAcrossWorkgroup(Builder& b, Opcode combiner, ElementType type, Id value) {
  const int64_t width = b.shader().workgroupSize;
  if (b.target().isSimd() && byteSize(type) <= 4) {
    for (int64_t distance = width / 2; distance > 0; distance /= 2)
      value = b.apply(combiner, type,
                      {value, b.add({shader::Op::ShuffleXor, b[value].type, {value, b.word(distance)}})});
    return value;
  }
  const Id partials = b.sharedArray(shader::registerType(type), width);
  const bool hasInstruction = b.target().allows("subgroupArithmetic") && byteSize(type) == 4 &&
                              (combiner == Add || combiner == Mul || combiner == Min || combiner == Max);
  return (hasInstruction ? combineBySubgroups : combineByHalving)(b, combiner, type, value, partials);
}

void sumAcrossPartitions(Builder& b, const Ids& values, const Expr& partition, const Expr& column,
                         const std::function<void(const Expr&, Id)>& use) {
  constexpr int64_t mostShared = 1024;  // elements
  const int64_t width = b.shader().workgroupSize;
  const int64_t columns = column.range().high + 1;
  const int64_t partitions = width / columns;
  const int64_t round = std::min(mostShared / width, std::ssize(values));
  const int64_t pitch = width + 1;  // spreads a column over the banks
  const Id partials = b.scratchArray(b[values[0]].type.element, round * pitch);
  const auto offsetOf = [&](const Expr& value, const Expr& from) {
    return value * pitch + from * columns + column;
  };
  for (int64_t first = 0; first < std::ssize(values); first += round) {
    const int64_t count = std::min(round, std::ssize(values) - first);
    b.barrier();
    for (int64_t i = 0; i < count; ++i) b.storeShared(partials, offsetOf(i, partition), values[first + i]);
    b.barrier();
    forEachShare(b, partition, partitions, count, [&](const Expr& value) {
      const Variable sum = b.declare(b.floating(0));
      emitLoops(b, {partitions}, quad, [&](const Indices& from) {
        b.assign(sum, b.apply(Add, {b.read(sum), b.loadShared(partials, offsetOf(value, from[0]))}));
      });
      use(first + value, b.read(sum));
    });
  }
}

}  // namespace kiln::codegen
