#include "kiln/onnx/microsoft.h"

#include <cmath>
#include <ranges>

#include "kiln/onnx/expansion.h"

namespace kiln {
namespace {

/// The parts of a transformer. Heads are laid out as [batch, heads, length, width].
class Expansion : public NodeExpansion {
 public:
  using NodeExpansion::NodeExpansion;

  Tensor* wide(Tensor* x) { return add("Cast", {x}, toType(ElementType::Int64)); }
  Tensor* extent(Tensor* x, int64_t axis) { return add("Gather", {add("Shape", {x}), wholeNumber(axis)}); }
  Tensor* upTo(Tensor* count) { return add("Range", {wholeNumber(0), count, wholeNumber(1)}); }
  Tensor* withAxes(Tensor* x, const Integers& axes) { return add("Unsqueeze", {x, axes}); }
  Tensor* permuted(Tensor* x, const Integers& order) { return add("Transpose", {x}, {{"perm", order}}); }
  Tensor* cut(Tensor* x, int64_t axis, int64_t start, int64_t end) {
    return add("Slice", {x, Integers{start}, Integers{end}, Integers{axis}});
  }
  Tensor* after(Tensor* past, Tensor* current) {
    return past ? add("Concat", {past, current}, {{"axis", 2}}) : current;
  }

  static int64_t widthOf(const Tensor* x) {
    if (x->rank() == 0 || !x->shape().back().isConstant())
      throw InputError("the width of ", quote(x->name()), " must be static; pin it with --input_shape");
    return x->shape().back().constant();
  }

  Tensor* toHeads(Tensor* x, int64_t heads) {
    if (heads < 1) throw InputError("it has ", heads, " heads");
    return x->rank() == 4
               ? x
               : permuted(add("Reshape", {x, Integers{0, 0, heads, widthOf(x) / heads}}), {0, 2, 1, 3});
  }

  Tensor* fromHeads(Tensor* x) {
    return add("Reshape", {permuted(x, {0, 2, 1, 3}), Integers{0, 0, x->shape()[1].constant() * widthOf(x)}});
  }

  /// `positions` is [batch or 1, length].
  Tensor* rotated(Tensor* x, Tensor* positions, Tensor* cosines, Tensor* sines, bool interleaved) {
    const int64_t half = widthOf(cosines);
    const auto swapPairs = [&](Tensor* part, int64_t first, int64_t second) {
      if (!interleaved) return part;
      return add("Reshape",
                 {permuted(add("Reshape", {part, Integers{0, 0, 0, first, second}}), {0, 1, 2, 4, 3}),
                  Integers{0, 0, 0, 2 * half}});
    };
    const auto rows = [&](Tensor* table) {
      Tensor* shape = add("Concat", {withAxes(extent(x, 0), {0}), Integers{1, 1}}, {{"axis", 0}});
      return add("Expand", {add("Gather", {table, positions}), shape});
    };
    Tensor* turned = swapPairs(
        add("RotaryEmbedding", {swapPairs(cut(x, 3, 0, 2 * half), half, 2), rows(cosines), rows(sines)}), 2,
        half);
    return widthOf(x) == 2 * half ? turned
                                  : add("Concat", {turned, cut(x, 3, 2 * half, INT64_MAX)}, {{"axis", 3}});
  }

  Tensor* penalty(Tensor* allowed, const Tensor* like, double value) {
    return add("Where", {allowed, scalar(like, 0), scalar(like, value)});
  }

  /// The sum of what padding, causality and a bias add to the scores, or null.
  Tensor* masks(Tensor* query, Tensor* key, Tensor* padding, Tensor* bias) {
    Tensor* keys = upTo(extent(key, 2));
    Tensor* total = bias;
    if (padding) {
      Tensor* allowed = nullptr;
      if (padding->rank() == 1) {
        if (padding->shape()[0] != query->shape()[0])
          throw InputError("a mask of rank 1 must hold one length for each item of the batch");
        allowed = add("Less", {keys, withAxes(wide(padding), {1, 2, 3})});
      } else if (padding->rank() <= 3) {
        allowed =
            add("Greater", {withAxes(padding, padding->rank() == 2 ? Integers{1, 2} : Integers{1}), 0.0});
      } else {
        throw InputError("a mask of rank ", padding->rank(), " is not supported");
      }
      total = plus(total, penalty(allowed, query, attributes.real("mask_filter_value", -10000)));
    }
    if (!attributes.flag("unidirectional")) return total;
    Tensor* queries =
        withAxes(add("Add", {upTo(extent(query, 2)), add("Sub", {extent(key, 2), extent(query, 2)})}), {1});
    return plus(total, penalty(add("LessOrEqual", {keys, queries}), query, -HUGE_VAL));
  }

  Tensor* attend(Tensor* query, Tensor* key, Tensor* value, Tensor* mask) {
    const float stated = attributes.real("scale", 0);
    const float scale = stated != 0 ? stated : 1 / std::sqrt(static_cast<float>(widthOf(query)));
    const double cap = attributes.real("softcap", 0);
    Tensor* scores = add("MatMul", {add("Mul", {query, double{scale}}), permuted(key, {0, 1, 3, 2})});
    if (cap > 0) scores = add("Mul", {add("Tanh", {add("Div", {scores, cap})}), cap});
    return fromHeads(add("MatMul", {add("Softmax", {plus(scores, mask)}), value}));
  }
};

Tensors attention(Expansion& b) {
  b.refuse({"do_rotary", "past_present_share_buffer"}, 6);
  const int64_t heads = b.attributes.get<int64_t>("num_heads");
  Tensor* all = b.plus(b.add("MatMul", {b.input(0, 3), b.input(1, 2)}), b.optional(2));
  const Op* parts = b.addOp(
      "Split", {all, b.attributes.integers("qkv_hidden_sizes", Integers(3, Expansion::widthOf(all) / 3))},
      {{"axis", 2}}, 3);
  const auto past = [&](int64_t index) {
    return b.optional(4) ? b.add("Gather", {b.input(4, 5), wholeNumber(index)}) : nullptr;
  };
  Tensor* query = b.toHeads(parts->output(0), heads);
  Tensor* key = b.after(past(0), b.toHeads(parts->output(1), heads));
  Tensor* value = b.after(past(1), b.toHeads(parts->output(2), heads));
  Tensor* result = b.attend(query, key, value, b.masks(query, key, b.optional(3), b.optional(5)));
  if (key->shape() != value->shape()) return {result};
  return {result, b.add("Concat", {b.withAxes(key, {0}), b.withAxes(value, {0})}, {{"axis", 0}})};
}

Tensors multiHeadAttention(Expansion& b) {
  b.refuse({}, 8);
  const int64_t heads = b.attributes.get<int64_t>("num_heads");
  int64_t start = 0;
  const auto projected = [&](Tensor* x) {
    if (x->rank() == 4 || !b.optional(3)) return b.toHeads(x, heads);
    start += Expansion::widthOf(x);
    return b.toHeads(b.plus(x, b.cut(b.input(3, 1), 0, start - Expansion::widthOf(x), start)), heads);
  };
  Tensor* query = projected(b.input(0, 3));
  Tensor* key = b.after(b.optional(6), projected(b.input(1)));
  Tensor* value = b.after(b.optional(7), projected(b.input(2)));
  return {b.attend(query, key, value, b.masks(query, key, b.optional(4), b.optional(5))), key, value};
}

// The cache may be longer than what it holds. New entries go after each item's own past, and zeros follow
// them.
Tensors groupQueryAttention(Expansion& b) {
  b.refuse({"smooth_softmax", "qk_output"}, 11);
  const int64_t heads = b.attributes.get<int64_t>("num_heads");
  const int64_t keyHeads = b.attributes.get<int64_t>("kv_num_heads");
  if (keyHeads < 1 || heads % keyHeads != 0)
    throw InputError("its ", heads, " heads must be a multiple of its ", keyHeads, " key heads");
  Tensor* packed = b.optional(1) ? nullptr : b.toHeads(b.input(0, 3), heads + 2 * keyHeads);
  Tensor* query = packed ? b.cut(packed, 1, 0, heads) : b.toHeads(b.input(0, 3), heads);
  Tensor* key = packed ? b.cut(packed, 1, heads, heads + keyHeads) : b.toHeads(b.input(1, 3), keyHeads);
  Tensor* value = packed ? b.cut(packed, 1, heads + keyHeads, INT64_MAX) : b.toHeads(b.input(2, 3), keyHeads);

  Tensor* length = b.extent(query, 2);
  Tensor* total = b.wide(b.add("Reshape", {b.input(6), Integers{}}));
  Tensor* ends = b.add("Add", {b.add("Reshape", {b.wide(b.input(5)), Integers{-1, 1}}), 1.0});
  Tensor* starts = b.add("Where", {b.add("Equal", {length, total}), 0.0, b.add("Sub", {ends, length})});
  starts = b.add("Max", {starts, 0.0});
  Tensor* positions = b.add("Add", {starts, b.upTo(length)});
  if (b.attributes.flag("do_rotary")) {
    for (Tensor** x : {&query, &key})
      *x = b.rotated(*x, b.optional(9) ? b.input(9, 2) : positions, b.input(7, 2), b.input(8, 2),
                     b.attributes.flag("rotary_interleaved"));
  }

  Tensor* held = b.optional(3) ? b.extent(b.input(3, 4), 2) : b.graph().addWeight(wholeNumber(0));
  Tensor* slots = b.upTo(b.add("Max", {total, held}));
  Tensor* offsets = b.add("Sub", {slots, starts});
  Tensor* isUsed = b.add("Less", {offsets, length});
  Tensor* sources = b.add("Where", {b.add("Less", {offsets, 0.0}), slots,
                                    b.add("Where", {isUsed, b.add("Add", {offsets, held}), 0.0})});
  sources = b.add("Expand", {b.withAxes(sources, {1, 3}), Integers{1, keyHeads, 1, Expansion::widthOf(key)}});
  const auto present = [&](size_t index, Tensor* current) {
    return b.add(
        "Where",
        {b.withAxes(isUsed, {1, 3}),
         b.add("GatherElements", {b.after(b.optional(index), current), sources}, {{"axis", 2}}), 0.0});
  };
  key = present(3, key);
  value = present(4, value);
  const auto shared = [&](Tensor* x) {
    Integers owners(heads);
    for (int64_t head = 0; head < heads; ++head) owners[head] = head * keyHeads / heads;
    return heads == keyHeads ? x : b.add("Gather", {x, owners}, {{"axis", 1}});
  };

  Tensor* distances = b.add("Sub", {b.withAxes(positions, {1, 3}), slots});
  Tensor* allowed = b.add("GreaterOrEqual", {distances, 0.0});
  if (const int64_t window = b.attributes.integer("local_window_size", -1); window >= 0) {
    allowed = b.add("And", {allowed, b.add("Less", {distances, wholeNumber(window)})});
  }
  return {b.attend(query, shared(key), shared(value),
                   b.plus(b.penalty(allowed, query, -HUGE_VAL), b.optional(10))),
          key, value};
}

Tensors rotaryEmbedding(Expansion& b) {
  b.refuse({"is_packed_batching"}, 4);
  Tensor* x = b.input(0);
  const int64_t stated = b.attributes.integer("rotary_embedding_dim", 0);
  const int64_t half = stated > 0 ? stated / 2 : Expansion::widthOf(b.input(2, 2));
  const int64_t heads = b.attributes.integer("num_heads", 0);
  Tensor* byHead = b.toHeads(
      x, heads > 0 ? heads : std::max<int64_t>(Expansion::widthOf(x) / std::max<int64_t>(2 * half, 1), 1));
  Tensor* positions = b.input(1);
  if (positions->rank() < 2)
    positions = b.withAxes(b.add("Add", {positions, b.upTo(b.extent(byHead, 2))}), {0});
  Tensor* result = b.rotated(byHead, positions, b.cut(b.input(2), 1, 0, half), b.cut(b.input(3), 1, 0, half),
                             b.attributes.flag("interleaved"));
  return {x->rank() == 4 ? result : b.fromHeads(result)};
}

Tensors skipNorm(Expansion& b, bool isSimplified) {
  Tensor* sum = b.plus(b.plus(b.input(0), b.input(1)), b.optional(isSimplified ? 3 : 4));
  const Attributes attributes{{"epsilon", b.attributes.real("epsilon", 1e-12F)}};
  Tensor* normed = isSimplified ? b.add("RMSNormalization", {sum, b.input(2)}, attributes)
                                : b.add("LayerNormalization", {sum, b.input(2), b.optional(3)}, attributes);
  Tensor* mean = b.add("ReduceMean", {sum, Integers{-1}});
  Tensor* centred = isSimplified ? sum : b.add("Sub", {sum, mean});
  Tensor* variance = b.add("Add", {b.add("ReduceMean", {b.add("Mul", {centred, centred}), Integers{-1}}),
                                   double{attributes.real("epsilon", 0)}});
  return {normed, mean, b.add("Reciprocal", {b.add("Sqrt", {variance})}), sum};
}

Tensors embedLayerNorm(Expansion& b) {
  Tensor* ids = b.input(0, 2);
  Tensor* sum = b.plus(b.add("Gather", {b.input(2), ids}),
                       b.add("Gather", {b.input(3), b.optional(8) ? b.input(8) : b.upTo(b.extent(ids, 1))}));
  if (b.optional(1)) sum = b.plus(sum, b.add("Gather", {b.input(4), b.input(1)}));
  Tensor* mask = b.optional(7) ? b.input(7) : b.add("Mul", {ids, 0.0});
  return {b.add("LayerNormalization", {sum, b.input(5), b.input(6)},
                {{"epsilon", b.attributes.real("epsilon", 1e-12F)}}),
          b.add("ReduceSum", {mask, Integers{1}}, {{"keepdims", 0}}), sum};
}

Tensors fusedMatMul(Expansion& b) {
  b.refuse({"transBatchA", "transBatchB"}, 2);
  const auto operand = [&](size_t index, const char* flag) {
    Tensor* x = b.input(index);
    return b.attributes.flag(flag) && x->rank() >= 2 ? b.permuted(x, lastAxesSwapped(x->rank())) : x;
  };
  return {b.add("Mul", {b.add("MatMul", {operand(0, "transA"), operand(1, "transB")}),
                        double{b.attributes.real("alpha", 1)}})};
}

Tensors gelu(Expansion& b, const char* approximate) {
  return {b.add("Gelu", {b.plus(b.input(0), b.optional(1))}, {{"approximate", approximate}})};
}

using Expansions = std::map<std::string, std::function<Tensors(Expansion&)>>;

Expansions listExpansions() {
  Expansions table{
      {"com.microsoft.Attention", attention},
      {"com.microsoft.BiasGelu", [](Expansion& b) { return gelu(b, "none"); }},
      {"com.microsoft.EmbedLayerNormalization", embedLayerNorm},
      {"com.microsoft.FastGelu", [](Expansion& b) { return gelu(b, "tanh"); }},
      {"com.microsoft.FusedMatMul", fusedMatMul},
      {"com.microsoft.Gelu", [](Expansion& b) { return gelu(b, "none"); }},
      {"com.microsoft.GroupQueryAttention", groupQueryAttention},
      {"com.microsoft.MultiHeadAttention", multiHeadAttention},
      {"com.microsoft.QuickGelu",
       [](Expansion& b) {
         return Tensors{b.add("Swish", {b.input(0)}, {{"alpha", b.attributes.real("alpha", 1.702F)}})};
       }},
      {"com.microsoft.RotaryEmbedding", rotaryEmbedding},
      {"com.microsoft.SkipLayerNormalization", [](Expansion& b) { return skipNorm(b, false); }},
      {"com.microsoft.SkipSimplifiedLayerNormalization", [](Expansion& b) { return skipNorm(b, true); }},
      {"SimplifiedLayerNormalization",
       [](Expansion& b) {
         return Tensors{b.add("RMSNormalization", {b.input(0), b.input(1)}, b.attributes)};
       }},
  };
  for (const auto& [type, expand] : quantisedExpansions()) table["com.microsoft." + type] = expand;
  return table;
}

const Expansions& expansions() {
  static const Expansions table = listExpansions();
  return table;
}

}  // namespace

Strings microsoftOperators() {
  const auto types = expansions() | std::views::keys;
  return {types.begin(), types.end()};
}

bool isMicrosoftOperator(const std::string& type) { return expansions().contains(type); }

Tensors addMicrosoftOperator(Graph& graph, const OpSpec& spec) {
  Expansion expansion(graph, spec);
  return expansions().at(spec.type)(expansion);
}

}  // namespace kiln
