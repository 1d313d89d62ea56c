// Each node is evaluated for a block of positions at once, which shares the cost of walking the tree.
#include "kiln/kernel/evaluator.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "kiln/kernel/scalar_arithmetic.h"
#include "kiln/kernel/traversal.h"
#include "kiln/support/error.h"

namespace kiln {
namespace {

constexpr int64_t blockSize = 2048;

using IndexColumn = std::vector<int64_t>;
using Column = std::vector<Scalar>;
using Results = std::unordered_map<const Stage*, Array>;

const Array& resultOf(const Stage& stage, Results& results);

/// Steps a row-major position. False when it wraps around.
bool advance(std::vector<int64_t>& position, const std::vector<int64_t>& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++position[axis] < shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

class Block {
 public:
  Block(size_t size, Results& results) : size_(size), results_(results) {}

  /// Null for the constant that stands for an index of extent 1.
  IndexColumn* variable(const Expr& index) {
    if (index.isConstant()) return nullptr;
    IndexColumn& column = variables_[index.asAtom()->name];
    column.resize(size_);
    return &column;
  }

  /// Evaluates with fresh memory of shared nodes, as is needed whenever a variable has changed.
  Column evaluateAfresh(const Value& value) {
    auto outer = std::exchange(known_, {});
    evaluate(value);
    Column column = std::move(known_.at(value.get()));
    known_ = std::move(outer);
    return column;
  }

 private:
  const Column& evaluate(const Value& value) {
    const auto found = known_.find(value.get());
    if (found != known_.end()) return found->second;
    Column column = compute(*value.get());
    return known_[value.get()] = std::move(column);
  }

  IndexColumn evaluateAtom(const Atom& atom) {
    if (atom.kind == Atom::Kind::Size)
      throw InternalError("the host cannot know the size ", quote(atom.name));
    IndexColumn column = evaluateIndex(atom.operands[0]);
    for (size_t operand = 1; operand < atom.operands.size(); ++operand) {
      const IndexColumn other = evaluateIndex(atom.operands[operand]);
      for (size_t i = 0; i < size_; ++i) column[i] = applyAtom(atom.kind, column[i], other[i]);
    }
    return column;
  }

  IndexColumn evaluateIndex(const Expr& expr) {
    IndexColumn sum(size_, expr.constant());
    IndexColumn scaled;
    IndexColumn compound;
    for (const Term& term : expr.terms()) {
      scaled.assign(size_, term.coefficient);
      for (const AtomPointer& atom : term.factors) {
        const bool isVariable = atom->kind == Atom::Kind::Index;
        if (!isVariable) compound = evaluateAtom(*atom);
        const IndexColumn& factor = isVariable ? variables_.at(atom->name) : compound;
        for (size_t i = 0; i < size_; ++i) scaled[i] *= factor[i];
      }
      for (size_t i = 0; i < size_; ++i) sum[i] += scaled[i];
    }
    return sum;
  }

  template <typename Element>
  Column generate(const Element& element) const {
    Column column(size_);
    for (size_t i = 0; i < size_; ++i) column[i] = element(i);
    return column;
  }

  // Both sides of a guard are evaluated, so offsets are clamped; the guard discards what that changes.
  Column load(const Node& node) {
    const Array& source = resultOf(*node.stage, results_);
    const IndexColumn offsets = evaluateIndex(flatten(node.indices, node.stage->shape));
    const int64_t last = source.size() - 1;
    return generate([&](size_t i) { return source.at(std::clamp<int64_t>(offsets[i], 0, last)); });
  }

  Column guarded(const Node& node) {
    Column column = evaluate(node.operands[0]);
    const Column& otherwise = evaluate(node.operands[1]);
    for (const Expr& condition : node.indices) {
      const IndexColumn margin = evaluateIndex(condition);
      for (size_t i = 0; i < size_; ++i) column[i] = margin[i] < 0 ? otherwise[i] : column[i];
    }
    return column;
  }

  Column lookedUp(const Node& node) {
    const Column& positions = evaluate(node.operands[0]);
    const int64_t last = std::max<int64_t>(kiln::evaluate(extentsOf(node.indices))[0] - 1, 0);
    IndexColumn& index = *variable(node.indices[0]);
    for (size_t i = 0; i < size_; ++i) index[i] = std::clamp<int64_t>(positions[i].integer(), 0, last);
    return evaluateAfresh(node.operands[1]);
  }

  Column reduced(const Node& node) {
    const ElementType type = isReal(node.type) ? ElementType::Float64 : node.type;
    const std::vector<int64_t> extents = kiln::evaluate(extentsOf(node.indices));
    Column total(size_, identityOf(node.combiner, type));
    std::vector<int64_t> position(extents.size());
    for (bool more = true; more; more = advance(position, extents)) {
      for (size_t k = 0; k < position.size(); ++k) variable(node.indices[k])->assign(size_, position[k]);
      const Column step = evaluateAfresh(node.operands[0]);
      for (size_t i = 0; i < size_; ++i) total[i] = applyToScalars(node.combiner, type, total[i], step[i]);
    }
    return generate([&](size_t i) { return narrowScalar(node.type, total[i]); });
  }

  Column searched(const Node& node) {
    IndexColumn low(size_, 0);
    IndexColumn high(size_, kiln::evaluate(extentsOf(node.indices))[0]);
    while (low != high) {
      IndexColumn& middle = *variable(node.indices[0]);
      for (size_t i = 0; i < size_; ++i) middle[i] = (low[i] + high[i]) / 2;
      const Column holds = evaluateAfresh(node.operands[0]);
      for (size_t i = 0; i < size_; ++i) {
        if (low[i] == high[i]) continue;
        if (holds[i].integer() != 0) {
          high[i] = middle[i];
        } else {
          low[i] = middle[i] + 1;
        }
      }
    }
    return generate([&](size_t i) { return Scalar::ofInteger(low[i]); });
  }

  Column compute(const Node& node) {
    switch (node.opcode) {
      case Opcode::Constant: return generate([&](size_t) { return node.literal; });
      case Opcode::Load: return load(node);
      case Opcode::Guard: return guarded(node);
      case Opcode::Lookup: return lookedUp(node);
      case Opcode::Reduce: return reduced(node);
      case Opcode::Search: return searched(node);
      case Opcode::Index: {
        const IndexColumn index = evaluateIndex(node.indices[0]);
        return generate([&](size_t i) { return Scalar::ofInteger(index[i]); });
      }
      default: break;
    }
    const ElementType type = node.operands[0].type();
    const Column& first = evaluate(node.operands.front());
    const Column& last = evaluate(node.operands.back());
    if (node.opcode == Opcode::Cast)
      return generate([&](size_t i) { return castScalar(first[i], type, node.type); });
    if (node.opcode == Opcode::Bitcast) {
      return generate([&](size_t i) {
        std::array<char, 8> bytes{};
        storeScalar(type, bytes.data(), 0, first[i]);
        return loadScalar(node.type, bytes.data(), 0);
      });
    }
    if (node.opcode == Opcode::Select) {
      const Column& middle = evaluate(node.operands[1]);
      return generate([&](size_t i) { return first[i].integer() != 0 ? middle[i] : last[i]; });
    }
    return generate([&](size_t i) { return applyToScalars(node.opcode, type, first[i], last[i]); });
  }

  size_t size_;
  Results& results_;
  std::unordered_map<std::string, IndexColumn> variables_;
  std::unordered_map<const Node*, Column> known_;
};

/// The constant whose bytes a stage merely reshapes, if any.
const Array* reshapedConstant(const Stage& stage) {
  if (stage.body->opcode != Opcode::Load) return nullptr;
  const Stage& source = *stage.body->stage;
  const bool same = source.data && source.type == stage.type &&
                    product(source.shape) == product(stage.shape) &&
                    flatten(stage.body->indices, source.shape) == flatten(stage.axes, stage.shape);
  return same ? &*source.data : nullptr;
}

/// Calls `visit` with blocks that cover `extents` in row-major order, and the offset of each.
void forEachBlock(const Indices& variables, const Shape& extents, Results& results,
                  const std::function<void(Block&, int64_t)>& visit) {
  const std::vector<int64_t> shape = evaluate(extents);
  const int64_t count = countElements(shape);
  std::vector<int64_t> position(shape.size());
  for (int64_t first = 0; first < count; first += blockSize) {
    const int64_t size = std::min(blockSize, count - first);
    Block block(size, results);
    std::vector<IndexColumn*> axes;
    for (const Expr& variable : variables) axes.push_back(block.variable(variable));
    for (int64_t i = 0; i < size; ++i, advance(position, shape)) {
      for (size_t axis = 0; axis < axes.size(); ++axis) {
        if (axes[axis]) (*axes[axis])[i] = position[axis];
      }
    }
    visit(block, first);
  }
}

Array computeScatter(const Node& node, Results& results) {
  const Array& base = resultOf(*node.operands[0]->stage, results);
  std::string bytes(base.bytes().view());
  forEachBlock(node.indices, extentsOf(node.indices), results, [&](Block& block, int64_t) {
    const Column offsets = block.evaluateAfresh(node.operands[1]);
    const Column updates = block.evaluateAfresh(node.operands[2]);
    for (size_t i = 0; i < offsets.size(); ++i) {
      const int64_t offset = offsets[i].integer();
      if (offset < 0 || offset >= base.size()) continue;
      const Scalar old = loadScalar(base.type(), bytes.data(), offset);
      storeScalar(base.type(), bytes.data(), offset,
                  node.combiner == Opcode::Constant
                      ? updates[i]
                      : applyToScalars(node.combiner, node.type, old, updates[i]));
    }
  });
  return {base.type(), base.shape(), Buffer(std::move(bytes))};
}

Array computeStage(const Stage& stage, Results& results) {
  const std::vector<int64_t> shape = evaluate(stage.shape);
  if (const Array* source = reshapedConstant(stage)) return {stage.type, shape, source->bytes()};
  if (stage.body->opcode == Opcode::Scatter) return computeScatter(*stage.body.get(), results);
  std::string bytes(countElements(shape) * byteSize(stage.type), '\0');
  forEachBlock(stage.axes, stage.shape, results, [&](Block& block, int64_t offset) {
    for (const Scalar value : block.evaluateAfresh(stage.body))
      storeScalar(stage.type, bytes.data(), offset++, value);
  });
  // A weight that has been packed or folded is seldom read again, and would double the memory that a model
  // takes.
  for (const Stage* source : sourcesOf(stage.body)) {
    if (source->data) source->data->bytes().evict();
  }
  return {stage.type, shape, Buffer(std::move(bytes))};
}

const Array& resultOf(const Stage& stage, Results& results) {
  if (stage.data) return *stage.data;
  if (!stage.body) throw InternalError("the host cannot know the input ", quote(stage.label));
  const auto found = results.find(&stage);
  if (found != results.end()) return found->second;
  Array result = computeStage(stage, results);
  return results.emplace(&stage, std::move(result)).first->second;
}

}  // namespace

Array evaluateStage(const Stage& stage) {
  Results results;
  return resultOf(stage, results);
}

std::optional<double> countWork(const Program& program) {
  if (!program.controls().empty()) return std::nullopt;
  double work = 0;
  for (const Stage& stage : program.stages()) {
    if (stage.data) continue;
    if (!stage.body || stage.body->opcode == Opcode::Glsl) return std::nullopt;
    Shape extents = stage.shape;
    for (const Value& node : nodesOf(stage.body, Opcode::Reduce))
      extents = joined(extents, extentsOf(node->indices));
    if (!isStatic(extents)) return std::nullopt;
    double visits = 1;
    for (const Expr& extent : extents) visits *= static_cast<double>(extent.constant());
    work += visits;
  }
  return work;
}

}  // namespace kiln
