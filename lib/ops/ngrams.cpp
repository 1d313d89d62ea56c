// TfIdfVectorizer, on integer tokens.
#include <algorithm>

#include "lib/ops/common.h"

namespace kiln::ops {
namespace {

using enum ElementType;

/// The pool, by the position in the output that each entry is counted at.
struct Pool {
  Integers starts;   ///< in pool_int64s
  Integers lengths;  ///< 0 where nothing is counted
};

Pool readPool(const Attributes& attributes, int64_t tokenCount) {
  const auto& places = attributes.get<Integers>("ngram_indexes");
  Integers bounds = attributes.get<Integers>("ngram_counts");
  bounds.push_back(tokenCount);
  constexpr int64_t mostPlaces = 1 << 26;
  if (places.empty() || std::ranges::min(places) < 0 || std::ranges::max(places) > mostPlaces ||
      bounds[0] < 0 || !std::ranges::is_sorted(bounds)) {
    throw InputError("its ngram_indexes or its ngram_counts are out of range");
  }
  Pool pool{Integers(std::ranges::max(places) + 1), Integers(std::ranges::max(places) + 1)};
  size_t entry = 0;
  for (int64_t length = 1; length < std::ssize(bounds); ++length) {
    for (int64_t start = bounds[length - 1]; start + length <= bounds[length]; start += length, ++entry) {
      if (length < attributes.get<int64_t>("min_gram_length") ||
          length > attributes.get<int64_t>("max_gram_length"))
        continue;
      if (entry >= places.size() || pool.lengths[places[entry]] != 0)
        throw InputError("each n-gram needs a place of its own in ngram_indexes");
      pool.starts[places[entry]] = start;
      pool.lengths[places[entry]] = length;
    }
  }
  return pool;
}

void countNgrams(OpBuilder& op) {
  const Stage& x = op.input(0, 1, 2);
  const Attributes& attributes = op.attributes();
  const Stage& tokens = op.program().constant(Array::ofList(attributes.get<Integers>("pool_int64s")));
  const Pool pool = readPool(attributes, tokens.data->size());
  const Stage& starts = op.program().constant(Array::ofList(pool.starts));
  const Stage& lengths = op.program().constant(Array::ofList(pool.lengths));
  const std::string mode = attributes.choice("mode", {"TF", "IDF", "TFIDF"});
  const Reals factors = mode != "TF" && attributes.contains("weights") ? attributes.get<Reals>("weights")
                                                                       : Reals(pool.starts.size(), 1);
  expectCount(factors.size(), pool.starts.size(), "weights");
  const Stage& weights =
      op.program().constant(Array::ofReals(Float32, {std::ssize(factors)}, {factors.begin(), factors.end()}));
  const size_t last = x.rank() - 1;

  const Stage& counts = op.compute(Float32, replaced(x.shape, last, starts.shape[0]), [&](const Indices& at) {
    const Expr skip = op.program().index(attributes.get<int64_t>("max_skip_count") + 1);
    const Expr first = op.program().index(x.shape[last]);
    const Value length = lengths({at[last]});
    // A single token has nothing to skip, and is counted once.
    Value found = less(indexValue(min(skip, 1)), length);
    for (int64_t i = 0; i < std::ranges::max(pool.lengths); ++i) {
      const Expr place = first + i * (skip + 1);
      const Value same = equal(cast(x(replaced(at, last, min(place, x.shape[last] - 1))), Int64),
                               loadAtOffset(op, tokens, {}, starts({at[last]}) + indexValue(i)));
      found = both(found, either(lessEqual(length, indexValue(i)),
                                 both(same, less(asInt32(place), asInt32(x.shape[last])))));
    }
    return reduce(mode == "IDF" ? Opcode::Max : Opcode::Add, {skip, first}, cast(found, Float32));
  });

  op.output(Float32, counts.shape, [&](const Indices& at) {
    return where(less(0, counts(at)), counts(at), 0) * weights({at[last]});
  });
}

}  // namespace

void registerNgrams() { registerOp("TfIdfVectorizer", countNgrams); }

}  // namespace kiln::ops
