// Sequences and optionals. A sequence whose length is known when compiling is just a list of tensors. For the
// others, see sliced_sequence.h.
#include <algorithm>

#include "kiln/ir/inference.h"
#include "lib/onnx/nodes/node_importer.h"

namespace kiln {
namespace {

int64_t positionIn(const Tensors& sequence, const Imported& position, int64_t fallback, int64_t last) {
  if (!position.exists()) return fallback;
  const auto known = integerValues(position.asTensor());
  if (!known || known->size() != 1) throw UnknownOperand(position.asTensor());
  const int64_t index = positiveAxis(known->at(0), sequence.size());
  if (index < 0 || index > last)
    throw InputError("the position ", known->at(0), " is outside a sequence of ", sequence.size());
  return index;
}

Imported splitToSequence(GraphBuilder& builder, const NodeCall& call) {
  constexpr int64_t mostParts = 1 << 16;
  Tensor* x = call.input(0).asTensor();
  Tensor* lengths = call.input(1).tensor;
  const int64_t axis = positiveAxis(call.attributes.integer("axis", 0), x->rank());
  if (axis < 0 || axis >= std::ssize(x->shape()))
    throw InputError("its axis is out of range for rank ", x->rank());
  if (lengths && lengths->rank() == 1 && isStatic(lengths->shape())) {
    Tensor* wide = builder.add("Cast", {lengths}, toType(ElementType::Int64));
    return {nullptr,
            builder.addOp("Split", {x, wide}, {{"axis", axis}}, lengths->shape()[0].constant())->outputs()};
  }
  const Expr step = !lengths                    ? 1
                    : lengths->facts().elements ? lengths->facts().elements->at(0)
                                                : Expr(integerValues(lengths).value_or(Integers{0}).at(0));
  const Expr count = provablyLess(step, 1) ? -1 : ceilDiv(x->shape()[axis], step);
  if (!count.isConstant() || count.constant() < 0 || count.constant() > mostParts)
    return {.sliced = slicesOf(builder, x, axis, lengths, call.attributes.flag("keepdims", true))};
  Tensor* stride = lengths ? builder.add("Cast", {lengths}, toType(ElementType::Int64))
                           : builder.graph().addWeight(wholeNumber(1));
  const auto bound = [&](int64_t index) { return builder.add("Mul", {stride, Integers{index}}); };
  Tensors parts;
  for (int64_t i = 0; i < count.constant(); ++i) {
    Tensor* part = builder.add("Slice", {x, bound(i), bound(i + 1), Integers{axis}});
    parts.push_back(lengths || call.attributes.flag("keepdims", true)
                        ? part
                        : builder.add("Squeeze", {part, Integers{axis}}));
  }
  return {nullptr, parts};
}

Imported importOnSlices(GraphBuilder& builder, const NodeCall& call, const SlicedSequence& sequence) {
  const std::string& type = call.node.op_type();
  if (type == "SequenceLength") return {sequence.length(builder)};
  if (type == "SequenceAt") return {sequence.at(builder, call.input(1).asTensor())};
  if (type == "ConcatFromSequence")
    return {sequence.joined(builder, call.attributes.get<int64_t>("axis"), call.attributes.flag("new_axis"))};
  if (type != "SequenceInsert" || call.input(2).exists()) throw Imported::cannotFollow();
  return {.sliced = sequence.followedBy(builder, sequence.holding(builder, call.input(1).asTensor()))};
}

Tensor* elementAt(GraphBuilder& builder, const Tensors& sequence, const Imported& position) {
  const auto isLikeFirst = [&](const Tensor* tensor) { return tensor->shape() == sequence[0]->shape(); };
  if (position.asTensor()->facts().value || !std::ranges::all_of(sequence, isLikeFirst)) {
    return sequence[positionIn(sequence, position, 0, std::ssize(sequence) - 1)];
  }
  return builder.add(
      "Gather", {joinAll(builder, sequence, 0, true), builder.add("Reshape", {position.tensor, Integers{}})});
}

}  // namespace

std::optional<SequenceLayout> Imported::layout() const {
  if (sliced) return sliced->layout();
  const Tensors& elements = asSequence();
  if (elements.empty()) return std::nullopt;
  return SequenceLayout{elements[0]->type(), elements[0]->rank() + 1, 0, false};
}

SlicedSequence Imported::laidOutLike(GraphBuilder& builder, const SequenceLayout& layout) const {
  if (sliced && sliced->layout() != layout) throw cannotFollow();
  if (sliced) return sliced->withLengths(builder);
  SlicedSequence all = SlicedSequence::empty(builder.graph(), layout);
  for (Tensor* element : asSequence()) all = all.followedBy(builder, all.holding(builder, element));
  return all.withLengths(builder);
}

Tensor* joinAll(GraphBuilder& builder, const Tensors& sequence, int64_t axis, bool isNewAxis) {
  if (sequence.empty()) throw InputError("its sequence is empty");
  std::vector<Source> parts;
  for (Tensor* part : sequence)
    parts.emplace_back(isNewAxis ? builder.add("Unsqueeze", {part, Integers{axis}}) : part);
  return builder.add("Concat", parts, {{"axis", axis}});
}

ImportedList importSequenceOperator(const NodeCall& call) {
  const std::string& type = call.node.op_type();
  GraphBuilder builder(*call.scope.graph, call.node.name());
  const Imported& first = call.input(0);
  const bool hasElement = first.tensor || first.isSequence();
  if (type == "Optional") return {hasElement ? first : Imported{.isEmptyOptional = true}};
  if (type == "OptionalHasElement")
    return {{builder.graph().addWeight(Array::ofIntegers(ElementType::Bool, {}, {hasElement ? 1 : 0}))}};
  if (type == "OptionalGetElement") return {first.isSequence() ? first : Imported{first.asTensor()}};
  if (type == "SplitToSequence") return {splitToSequence(builder, call)};
  if (type == "SequenceConstruct" || type == "SequenceEmpty") {
    Tensors sequence;
    for (const Imported& input : call.inputs) sequence.push_back(input.asTensor());
    return {{nullptr, sequence}};
  }

  if (first.sliced) return {importOnSlices(builder, call, *first.sliced)};
  if (first.tailOf && type == "SequenceInsert" && !call.input(2).exists()) {
    Imported longer = first;
    longer.sequence.value().push_back(call.input(1).asTensor());
    return {longer};
  }
  Tensors sequence = first.asSequence();
  const int64_t length = std::ssize(sequence);
  if (type == "SequenceLength") return {{builder.graph().addWeight(wholeNumber(length))}};
  if (type == "SequenceAt") return {{elementAt(builder, sequence, call.input(1))}};
  if (type == "ConcatFromSequence")
    return {
        {joinAll(builder, sequence, call.attributes.get<int64_t>("axis"), call.attributes.flag("new_axis"))}};
  if (type == "SequenceInsert") {
    sequence.insert(sequence.begin() + positionIn(sequence, call.input(2), length, length),
                    call.input(1).asTensor());
  } else {
    if (sequence.empty()) throw InputError("its sequence is empty");
    sequence.erase(sequence.begin() + positionIn(sequence, call.input(1), length - 1, length - 1));
  }
  return {{nullptr, sequence}};
}

}  // namespace kiln
