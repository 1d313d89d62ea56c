#include "kiln/kernel/evaluator.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "kiln/kernel/scalar_arithmetic.h"
#include "kiln/kernel/traversal.h"
#include "kiln/kernel/value_columns.h"
#include "kiln/support/error.h"
#include "kiln/support/parallel.h"

namespace kiln {
namespace {

using Results = std::unordered_map<const Stage*, Array>;

const Array& resultOf(const Stage& stage, Results& results);

/// Cuts a shape into equal blocks that are contiguous in row-major order. A block has one position of the
/// outer axes, a piece of the next axis, and the whole of the rest. The last piece overlaps the one before.
class Blocks {
 public:
  Blocks(const Indices& variables, const Shape& extents) {
    constexpr int64_t largestBlock = 1024;  // a few columns fit the first-level cache
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (!variables[axis].isConstant())
        axes_.push_back({variables[axis].asAtom()->name, extents[axis].constant()});
    }
    if (axes_.empty()) axes_.push_back({"", 1});
    for (cut_ = axes_.size() - 1; cut_ > 0 && innerSize_ * axes_[cut_].extent <= largestBlock; --cut_)
      innerSize_ *= axes_[cut_].extent;
    const int64_t longestPiece = largestBlock / innerSize_;
    pieceCount_ = (axes_[cut_].extent + longestPiece - 1) / longestPiece;
    pieceLength_ = (axes_[cut_].extent + pieceCount_ - 1) / pieceCount_;
    for (size_t axis = 0; axis < cut_; ++axis) outerCount_ *= axes_[axis].extent;
  }

  int64_t size() const { return pieceLength_ * innerSize_; }
  int64_t outerCount() const { return outerCount_; }
  int64_t pieceCount() const { return pieceCount_; }

  /// Gives the variables their offsets, which are the same in every block.
  void prepare(IndexColumns& indices) const {
    int64_t run = 1;
    for (size_t axis = axes_.size(); axis-- > cut_; run *= axes_[axis].extent) {
      std::vector<int64_t> offsets;
      offsets.reserve(size());
      for (int64_t value = 0; std::ssize(offsets) < size(); value = (value + 1) % axes_[axis].extent)
        offsets.insert(offsets.end(), run, value);
      indices.set(indices.variable(axes_[axis].variable), 0, std::move(offsets));
    }
  }

  struct Fresh {
    size_t position;  ///< the first in the block that no earlier piece has
    int64_t offset;   ///< of that element in the whole shape
  };

  Fresh moveTo(IndexColumns& indices, int64_t outer, int64_t piece) const {
    const auto move = [&](size_t axis, int64_t base) {
      IndexColumn& variable = indices.variable(axes_[axis].variable);
      if (variable.base() != base) indices.move(variable, base);
    };
    const int64_t first = piece * pieceLength_;
    const int64_t start = std::min(first, axes_[cut_].extent - pieceLength_);
    const Fresh fresh{static_cast<size_t>((first - start) * innerSize_),
                      (outer * axes_[cut_].extent + first) * innerSize_};
    move(cut_, start);
    for (size_t axis = cut_; axis-- > 0; outer /= axes_[axis].extent) move(axis, outer % axes_[axis].extent);
    return fresh;
  }

 private:
  struct Axis {
    std::string variable;
    int64_t extent;
  };
  std::vector<Axis> axes_;
  size_t cut_ = 0;
  int64_t innerSize_ = 1;
  int64_t outerCount_ = 1;
  int64_t pieceCount_ = 1;
  int64_t pieceLength_ = 1;
};

ValueColumns::Sources sourcesIn(Results& results) {
  return [&](const Stage& source) -> const Array& { return resultOf(source, results); };
}

/// The constant whose bytes a stage merely reshapes, if any.
const Array* reshapedConstant(const Stage& stage) {
  if (stage.body->opcode != Opcode::Load) return nullptr;
  const Stage& source = *stage.body->stage;
  const bool same = source.data && source.type == stage.type &&
                    product(source.shape) == product(stage.shape) &&
                    flatten(stage.body->indices, source.shape) == flatten(stage.axes, stage.shape);
  return same ? &*source.data : nullptr;
}

/// Whether each element of the stage is a literal, or an element of the same type from elsewhere.
bool onlyMoves(const Stage& stage) {
  // Any byte but zero is true, and a result holds only 0 and 1.
  return stage.type != ElementType::Bool && std::ranges::all_of(nodesOf(stage.body), [&](const Value& node) {
           return node->opcode == Opcode::Load
                      ? node->stage->type == stage.type
                      : node->opcode == Opcode::Guard || node->opcode == Opcode::Constant;
         });
}

// Updates may meet, so they are made in order.
Array computeScatter(const Node& node, const Array& base, Results& results) {
  const Shape extents = extentsOf(node.indices);
  if (countElements(evaluate(extents)) == 0) return base;
  std::string bytes(base.bytes().view());
  const Blocks blocks(node.indices, extents);
  IndexColumns indices(blocks.size());
  ValueColumns values(indices, sourcesIn(results));
  blocks.prepare(indices);
  for (int64_t block = 0; block < blocks.outerCount() * blocks.pieceCount(); ++block) {
    const size_t first =
        blocks.moveTo(indices, block / blocks.pieceCount(), block % blocks.pieceCount()).position;
    const Scalars offsets = values.evaluate(values.of(node.operands[1]));
    const Scalars updates = values.evaluate(values.of(node.operands[2]));
    for (size_t i = first; i < indices.size(); ++i) {
      const int64_t offset = scalarAt(offsets, i).integer();
      if (offset < 0 || offset >= base.size()) continue;
      const Scalar old = loadScalar(base.type(), bytes.data(), offset);
      const Scalar update = scalarAt(updates, i);
      storeScalar(
          base.type(), bytes.data(), offset,
          node.combiner == Opcode::Constant ? update : applyToScalars(node.combiner, node.type, old, update));
    }
  }
  return {base.type(), base.shape(), Buffer(std::move(bytes))};
}

/// All that the stage loads must be among the results, which threads then only read.
void computeElements(const Stage& stage, Results& results, char* elements) {
  constexpr int64_t blocksPerTask = 256;
  const Blocks blocks(stage.axes, stage.shape);
  const int64_t count = blocks.outerCount() * blocks.pieceCount();
  const std::optional<ElementType> verbatim = onlyMoves(stage) ? std::optional(stage.type) : std::nullopt;
  forEachInParallel((count + blocksPerTask - 1) / blocksPerTask, [&](size_t task) {
    IndexColumns indices(blocks.size());
    ValueColumns values(indices, sourcesIn(results), verbatim);
    ValueColumns::Column& body = values.of(stage.body);
    blocks.prepare(indices);
    const int64_t first = static_cast<int64_t>(task) * blocksPerTask;
    // The outer axes go fastest. What depends on the others alone is then kept, and where the stage
    // transposes its source, one block after another reads the same lines of memory.
    for (int64_t block = first; block < std::min(first + blocksPerTask, count); ++block) {
      const auto [position, offset] =
          blocks.moveTo(indices, block % blocks.outerCount(), block / blocks.outerCount());
      values.store(values.evaluate(body), position, stage.type, elements + offset * byteSize(stage.type));
    }
  });
}

Array computeStage(const Stage& stage, Results& results) {
  const std::vector<int64_t> shape = evaluate(stage.shape);
  if (const Array* source = reshapedConstant(stage)) return {stage.type, shape, source->bytes()};
  if (countElements(shape) == 0) return {stage.type, shape, Buffer()};
  if (stage.body->opcode == Opcode::Scatter) {
    const Stage* base = stage.body->operands[0]->stage;
    const Array start = base
                            ? resultOf(*base, results)
                            : Array(stage.type, shape, Buffer(std::string(countBytes(stage.type, shape), 0)));
    return computeScatter(*stage.body.get(), start, results);
  }
  const std::vector<const Stage*> sources = sourcesOf(stage.body);
  for (const Stage* source : sources) resultOf(*source, results);
  std::string bytes(countBytes(stage.type, shape), '\0');
  computeElements(stage, results, bytes.data());
  // A weight that has been packed or folded is seldom read again, and would double the memory that a model
  // takes.
  for (const Stage* source : sources) {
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
    if (!stage.body || stage.body->opcode == Opcode::PluginCode) return std::nullopt;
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
