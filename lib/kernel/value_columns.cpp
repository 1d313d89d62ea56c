#include "kiln/kernel/value_columns.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "kiln/kernel/scalar_arithmetic.h"
#include "kiln/kernel/traversal.h"

namespace kiln {
namespace {

using Storage = std::vector<Scalar>;

template <typename Element>
Scalars generate(Storage& storage, size_t size, Element element) {
  storage.resize(size);
  Scalar* results = storage.data();
  for (size_t i = 0; i < size; ++i) results[i] = element(i);
  return storage;
}

/// `left` may be `storage` itself. Each case has its own loop, so that the compiler can vectorise it.
template <typename Function>
Scalars zip(Storage& storage, Scalars left, Scalars right, Function function) {
  if (left.size() == 1)
    return generate(storage, right.size(), [=, x = left[0]](size_t i) { return function(x, right[i]); });
  if (right.size() == 1)
    return generate(storage, left.size(), [=, y = right[0]](size_t i) { return function(left[i], y); });
  return generate(storage, left.size(), [=](size_t i) { return function(left[i], right[i]); });
}

template <typename Real, typename Function>
Scalars zipReals(Storage& storage, Scalars left, Scalars right, Function function) {
  return zip(storage, left, right, [=](Scalar x, Scalar y) {
    return Scalar::ofReal(static_cast<Real>(function(x.real(), y.real())));
  });
}

/// `applyToScalars` for whole columns, with loops of their own for what weights mostly meet.
Scalars applyToColumns(Storage& storage, Opcode opcode, ElementType type, Scalars left, Scalars right) {
  if (type == ElementType::Float32) {
    if (opcode == Opcode::Add) return zipReals<float>(storage, left, right, std::plus());
    if (opcode == Opcode::Sub) return zipReals<float>(storage, left, right, std::minus());
    if (opcode == Opcode::Mul) return zipReals<float>(storage, left, right, std::multiplies());
    if (opcode == Opcode::Div) return zipReals<float>(storage, left, right, std::divides());
  }
  if (type == ElementType::Float64) {
    if (opcode == Opcode::Add) return zipReals<double>(storage, left, right, std::plus());
    if (opcode == Opcode::Mul) return zipReals<double>(storage, left, right, std::multiplies());
  }
  return zip(storage, left, right, [=](Scalar x, Scalar y) { return applyToScalars(opcode, type, x, y); });
}

template <typename Function>
Scalars map(Storage& storage, Scalars operand, Function function) {
  return generate(storage, operand.size(), [=](size_t i) { return function(operand[i]); });
}

Scalars castColumn(Storage& storage, Scalars operand, ElementType from, ElementType to) {
  if (isReal(from) && to == ElementType::Float32)
    return map(storage, operand, [](Scalar x) { return Scalar::ofReal(static_cast<float>(x.real())); });
  return map(storage, operand, [=](Scalar x) { return castScalar(x, from, to); });
}

Scalar reinterpret(Scalar value, ElementType from, ElementType to) {
  std::array<char, 8> bytes{};
  storeScalar(from, bytes.data(), 0, value);
  return loadScalar(to, bytes.data(), 0);
}

/// Calls `action` with a zero of the unsigned type that is as wide as an element.
template <typename Action>
auto withBitsOf(ElementType type, const Action& action) {
  switch (byteSize(type)) {
    case 1: return action(uint8_t{});
    case 2: return action(uint16_t{});
    case 4: return action(uint32_t{});
    default: return action(uint64_t{});
  }
}

template <typename Element>
Element read(const char* data, int64_t index) {
  Element element;
  std::memcpy(&element, data + index * static_cast<int64_t>(sizeof(element)), sizeof(element));
  return element;
}

template <typename Element>
void write(char* data, size_t index, Element element) {
  std::memcpy(data + index * sizeof(element), &element, sizeof(element));
}

// A guard evaluates both its sides where it holds for only part of a block, so offsets are clamped. The guard
// discards what that changes.
template <typename Read>
Scalars gather(Storage& storage, const IndexColumn& index, int64_t last, Read read) {
  const int64_t base = index.base();
  if (index.isUniform())
    return generate(storage, 1, [&](size_t) { return read(std::clamp<int64_t>(base, 0, last)); });
  const std::span offsets(index.offsets());
  if (index.lowest() >= 0 && index.highest() <= last)
    return generate(storage, offsets.size(), [=](size_t i) { return read(base + offsets[i]); });
  return generate(storage, offsets.size(),
                  [=](size_t i) { return read(std::clamp<int64_t>(base + offsets[i], 0, last)); });
}

}  // namespace

ValueColumns::Column& ValueColumns::of(const Value& value) {
  const auto [place, isNew] = columns_.try_emplace(value.get(), Column{value.get()});
  Column& column = place->second;
  if (!isNew) return column;
  std::vector<const IndexColumn*>& variables = column.freeVariables;
  const auto dependOn = [&](const IndexColumn* variable) {
    if (std::ranges::count(variables, variable) == 0) variables.push_back(variable);
  };
  const auto addIndex = [&](const Expr& index) {
    column.indices.push_back(&indices_.of(index));
    forEachVariable(index, [&](const Atom& atom) { dependOn(&indices_.variable(atom.name)); });
  };

  for (const Value& operand : value->operands) {
    column.operands.push_back(&of(operand));
    std::ranges::for_each(column.operands.back()->freeVariables, dependOn);
  }
  if (value->opcode == Opcode::Load) {
    column.source = &sources_(*value->stage);
    addIndex(flatten(value->indices, value->stage->shape));
  } else {
    std::ranges::for_each(value->indices, addIndex);
  }
  if (bindsVariables(*value.get())) {
    column.extents = kiln::evaluate(extentsOf(value->indices));
    for (const IndexColumn* bound : column.indices) std::erase(variables, bound);
  }
  return column;
}

Scalars ValueColumns::evaluate(Column& column) {
  const auto isNewer = [&](const IndexColumn* variable) { return variable->setAt() > column.computedAt; };
  if (column.computedAt == 0 || std::ranges::any_of(column.freeVariables, isNewer)) {
    column.values = compute(column);
    column.computedAt = indices_.time();
  }
  return column.values;
}

void ValueColumns::store(Scalars values, size_t first, ElementType type, char* destination) const {
  const auto storeEach = [&](const auto& storeOne) {
    const size_t count = indices_.size() - first;
    if (values.size() == 1) {
      for (size_t i = 0; i < count; ++i) storeOne(i, values[0]);
    } else {
      const Scalar* wanted = values.data() + first;
      for (size_t i = 0; i < count; ++i) storeOne(i, wanted[i]);
    }
  };
  if (verbatim_) {
    withBitsOf(type, [&]<typename Bits>(Bits) {
      storeEach([=](size_t i, Scalar x) { write(destination, i, static_cast<Bits>(x.integer())); });
    });
  } else if (type == ElementType::Float32) {
    storeEach([=](size_t i, Scalar x) { write(destination, i, static_cast<float>(x.real())); });
  } else {
    storeEach([=](size_t i, Scalar x) { storeScalar(type, destination, static_cast<int64_t>(i), x); });
  }
}

Scalars ValueColumns::load(Column& column) {
  const IndexColumn& index = indices_.refresh(*column.indices[0]);
  const ElementType type = column.source->type();
  const char* data = column.source->bytes().data();
  const int64_t last = column.source->size() - 1;
  if (verbatim_) {
    return withBitsOf(type, [&]<typename Bits>(Bits) {
      return gather(column.storage, index, last, [=](int64_t at) {
        return Scalar::ofInteger(static_cast<int64_t>(read<Bits>(data, at)));
      });
    });
  }
  if (type == ElementType::Float32)
    return gather(column.storage, index, last,
                  [=](int64_t at) { return Scalar::ofReal(read<float>(data, at)); });
  return gather(column.storage, index, last, [=](int64_t at) { return loadScalar(type, data, at); });
}

Scalars ValueColumns::guard(Column& column) {
  bool holdsEverywhere = true;
  for (IndexColumn* margin : column.indices) {
    if (indices_.refresh(*margin).highest() < 0) return evaluate(*column.operands[1]);
    holdsEverywhere = holdsEverywhere && margin->lowest() >= 0;
  }
  const Scalars inside = evaluate(*column.operands[0]);
  if (holdsEverywhere) return inside;
  const Scalars outside = evaluate(*column.operands[1]);
  generate(column.storage, indices_.size(), [&](size_t i) { return scalarAt(inside, i); });
  for (const IndexColumn* margin : column.indices) {
    if (margin->lowest() >= 0) continue;
    for (size_t i = 0; i < indices_.size(); ++i) {
      if (margin->at(i) < 0) column.storage[i] = scalarAt(outside, i);
    }
  }
  return column.storage;
}

Scalars ValueColumns::lookUp(Column& column) {
  const int64_t last = std::max<int64_t>(column.extents[0] - 1, 0);
  std::vector<int64_t> positions;
  for (const Scalar position : evaluate(*column.operands[0]))
    positions.push_back(std::clamp<int64_t>(position.integer(), 0, last));
  if (positions.size() == 1) {
    indices_.set(*column.indices[0], positions[0]);
  } else {
    indices_.set(*column.indices[0], 0, std::move(positions));
  }
  // Copied, since another lookup may share the body and its variable.
  return map(column.storage, evaluate(*column.operands[1]), std::identity());
}

Scalars ValueColumns::reduce(Column& column) {
  const Node& node = *column.node;
  const ElementType wide = isReal(node.type) ? ElementType::Float64 : node.type;
  Storage& total = column.storage;
  total.assign(1, identityOf(node.combiner, wide));
  std::vector<int64_t> position(column.extents.size());
  for (IndexColumn* variable : column.indices) indices_.set(*variable, 0);
  for (int64_t remaining = countElements(column.extents); remaining > 0; --remaining) {
    applyToColumns(total, node.combiner, wide, total, evaluate(*column.operands[0]));
    for (size_t k = position.size(); k-- > 0;) {
      position[k] = position[k] + 1 < column.extents[k] ? position[k] + 1 : 0;
      indices_.set(*column.indices[k], position[k]);
      if (position[k] > 0) break;
    }
  }
  return castColumn(total, total, wide, node.type);
}

Scalars ValueColumns::search(Column& column) {
  const size_t size = indices_.size();
  std::vector<int64_t> low(size, 0);
  std::vector<int64_t> high(size, column.extents[0]);
  std::vector<int64_t> middle(size);
  while (low != high) {
    for (size_t i = 0; i < size; ++i) middle[i] = (low[i] + high[i]) / 2;
    indices_.set(*column.indices[0], 0, middle);
    const Scalars holds = evaluate(*column.operands[0]);
    for (size_t i = 0; i < size; ++i) {
      if (low[i] == high[i]) continue;
      if (scalarAt(holds, i).integer() != 0) {
        high[i] = middle[i];
      } else {
        low[i] = middle[i] + 1;
      }
    }
  }
  return generate(column.storage, size, [&](size_t i) { return Scalar::ofInteger(low[i]); });
}

Scalars ValueColumns::foldWhile(Column& column) {
  const Node& node = *column.node;
  const Scalars initial = evaluate(*column.operands[2]);
  Storage& total = column.storage;
  generate(total, indices_.size(), [&](size_t i) { return scalarAt(initial, i); });
  std::vector<size_t> running(total.size());
  std::iota(running.begin(), running.end(), 0);
  for (int64_t step = 0; step < column.extents[0]; ++step) {
    indices_.set(*column.indices[0], step);
    const Scalars holds = evaluate(*column.operands[0]);
    std::erase_if(running, [&](size_t i) { return scalarAt(holds, i).integer() == 0; });
    if (running.empty()) break;
    const Scalars term = evaluate(*column.operands[1]);
    for (const size_t i : running)
      total[i] = applyToScalars(node.combiner, node.type, total[i], scalarAt(term, i));
  }
  return total;
}

Scalars ValueColumns::compute(Column& column) {
  const Node& node = *column.node;
  Storage& storage = column.storage;
  switch (node.opcode) {
    case Opcode::Constant:
      storage = {verbatim_ ? reinterpret(node.literal, *verbatim_, ElementType::Int64) : node.literal};
      return storage;
    case Opcode::Load: return load(column);
    case Opcode::Guard: return guard(column);
    case Opcode::Lookup: return lookUp(column);
    case Opcode::Reduce: return reduce(column);
    case Opcode::Search: return search(column);
    case Opcode::While: return foldWhile(column);
    case Opcode::Index: {
      const IndexColumn& index = indices_.refresh(*column.indices[0]);
      return generate(storage, index.isUniform() ? 1 : indices_.size(),
                      [&](size_t i) { return Scalar::ofInteger(index.at(i)); });
    }
    default: break;
  }
  const ElementType type = node.operands[0].type();
  const Scalars first = evaluate(*column.operands.front());
  const Scalars last = evaluate(*column.operands.back());
  if (node.opcode == Opcode::Cast) return castColumn(storage, first, type, node.type);
  if (node.opcode == Opcode::Bitcast)
    return map(storage, first, [&](Scalar x) { return reinterpret(x, type, node.type); });
  if (node.opcode == Opcode::Select) {
    const Scalars middle = evaluate(*column.operands[1]);
    return generate(storage, std::max({first.size(), middle.size(), last.size()}),
                    [&](size_t i) { return scalarAt(scalarAt(first, i).integer() != 0 ? middle : last, i); });
  }
  return applyToColumns(storage, node.opcode, type, first, last);
}

}  // namespace kiln
