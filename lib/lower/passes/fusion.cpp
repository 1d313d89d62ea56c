// Stages are visited consumers first. Each is inlined into the kernels that load it, or becomes a kernel.
#include <algorithm>
#include <ranges>

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/merging.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

/// Every stage that `outputs` need, producers first.
std::vector<Stage*> sortStages(Program& program, const std::vector<const Stage*>& outputs) {
  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(program.stages().size(), State::New);
  std::vector<Stage*> order;
  std::vector<const Stage*> pending(outputs.rbegin(), outputs.rend());
  while (!pending.empty()) {
    Stage& stage = program.stages()[pending.back()->id];
    if (states[stage.id] == State::New && stage.body) {
      states[stage.id] = State::Open;
      const std::vector<const Stage*> sources = sourcesOf(stage.body);
      pending.insert(pending.end(), sources.rbegin(), sources.rend());
      continue;
    }
    if (states[stage.id] == State::Open) order.push_back(&stage);
    states[stage.id] = State::Done;
    pending.pop_back();
  }
  return order;
}

/// Whether the stage only moves elements, or computes them from constants and indices alone.
bool isView(const Stage& stage) {
  return stage.body->opcode == Opcode::Load ||
         std::ranges::all_of(nodesOf(stage.body), [](const Value& node) {
           return node->opcode == Opcode::Constant || node->opcode == Opcode::Index ||
                  node->opcode == Opcode::Guard;
         });
}

/// Whether recomputing the stage costs less than storing it.
bool isCheap(const Stage& stage) {
  constexpr size_t mostOperations = 4;
  size_t operations = 0;
  for (const Value& node : nodesOf(stage.body)) {
    if (node->opcode >= Opcode::Sqrt && node->opcode <= Opcode::Atanh) return false;
    if (node->opcode == Opcode::Pow || bindsVariables(*node.get())) return false;
    if (!node->operands.empty()) ++operations;
  }
  return operations <= mostOperations;
}

bool loads(const Value& value, const Stage& stage) {
  return std::ranges::any_of(nodesOf(value), [&](const Value& node) { return node->stage == &stage; });
}

/// `value`, with its result rounded to a 16-bit float if it computes anything that such a float may not hold.
Value rounded(const Value& value, ElementType type) {
  const auto isInexact = [](const Value& node) {
    return isReal(node.type()) && node->opcode >= Opcode::Sqrt && node->opcode <= Opcode::Pow;
  };
  if (std::ranges::none_of(nodesOf(value), isInexact)) return value;
  Node node = *value.get();
  // A guard may later simplify to one of its operands, so the operands carry the rounding.
  if (node.opcode == Opcode::Guard) {
    for (Value& operand : node.operands) operand = rounded(operand, type);
  } else {
    node.roundedTo = type;
  }
  return Value(std::move(node));
}

/// How one kernel uses one stage.
struct Use {
  bool inReduction = false;
  bool inContraction = false;
  bool conditional = false;  ///< under a guard or a lookup
  bool searched = false;     ///< under a search or a while, which visit it again and again

  Use(const Stage& kernel, const Stage& stage) {
    for (const Value& node : nodesOf(kernel.body)) {
      if (node->opcode == Opcode::Reduce && loads(node, stage)) {
        inReduction = true;
        inContraction = node->isContraction;
      }
      if (node->opcode == Opcode::Search || node->opcode == Opcode::While)
        searched = searched || loads(node, stage);
      if (node->opcode == Opcode::Guard || node->opcode == Opcode::Lookup)
        conditional = conditional || loads(node, stage);
    }
  }
};

/// Whether `position` visits each element once as the kernel's axes run, or only a small part of them, and
/// with no division.
bool isPlainRearrangement(const Indices& position, const Stage& kernel, const Stage& stage) {
  if (product(kernel.shape) != product(stage.shape) &&
      2 * estimate(product(kernel.shape)) > estimate(product(stage.shape)))
    return false;
  for (const Expr& index : position) {
    for (const Term& term : index.terms()) {
      const auto isCompound = [](const AtomPointer& atom) {
        return atom->hasIndex && atom->kind != Atom::Kind::Index;
      };
      if (std::ranges::any_of(term.factors, isCompound)) return false;
    }
  }
  return std::ranges::all_of(kernel.axes, [&](const Expr& axis) {
    return axis.isConstant() ||
           std::ranges::count_if(position, [&](const Expr& index) { return index.mentions(axis); }) == 1;
  });
}

/// Whether the kernel would compute the stage's elements more than once each.
bool repeatsWork(const Stage& kernel, const Stage& stage, const Use& use) {
  double visits = estimate(product(kernel.shape));
  if (use.inReduction) visits *= estimate(termCount(findReduction(kernel.body)));
  // The parts of a concatenation are each visited only where they are.
  if (use.conditional && !use.inReduction) return false;
  return visits > 1.5 * estimate(product(stage.shape));
}

class Fusion {
 public:
  /// `order` has producers first.
  Fusion(Program& program, const std::vector<Stage*>& order, const BindingLimits& limits)
      : limits_(limits), isDecodedWeight_(program.stages().size()) {
    for (const Stage* stage : order) isDecodedWeight_[stage->id] = decodesWeight(*stage);
  }

  /// Returns whether the stage is a kernel.
  bool visit(Stage& stage) {
    std::vector<Stage*> readers = readers_.take(stage);
    std::erase_if(readers, [&](const Stage* reader) { return !loads(reader->body, stage); });
    const bool isKernel = stage.isPinned || (!readers.empty() && !tryInline(stage, readers));
    if (isKernel) readers_.add(stage, stage.body);
    return isKernel;
  }

 private:
  /// Such a stage is never stored, so that a weight is only ever on the device in low precision.
  bool decodesWeight(const Stage& stage) const {
    constexpr size_t mostNodes = 16;
    const std::vector<Value> nodes = nodesOf(stage.body);
    const auto isFixed = [&](const Value& node) {
      if (node->stage) return node->stage->data || isDecodedWeight_[node->stage->id];
      return node->opcode == Opcode::Constant || node->opcode == Opcode::Guard ||
             node->opcode == Opcode::Cast || (node->opcode >= Opcode::Add && node->opcode <= Opcode::Mul);
    };
    return !stage.isPinned && isStatic(stage.shape) && nodes.size() <= mostNodes &&
           std::ranges::all_of(nodes, isFixed);
  }

  bool isWorthInlining(const Stage& stage, const std::vector<Stage*>& readers) const {
    if (isView(stage) || isDecodedWeight_[stage.id]) return true;
    if (readers.size() != 1 || readers[0]->segment != stage.segment) return false;
    const Stage& kernel = *readers[0];
    const auto position = onlyPosition(kernel.body, stage);
    const Use use(kernel, stage);
    if (!position || use.searched) return false;
    // A scatter visits its updates, and not its own elements. Those that it takes in order are best stored.
    if (kernel.body->opcode == Opcode::Scatter) {
      return !findReduction(stage.body) && kernel.body->orderedCount == 0 &&
             termCount(kernel.body) == product(stage.shape);
    }
    if (findReduction(stage.body)) {
      return !findReduction(kernel.body) && !use.conditional &&
             isPlainRearrangement(*position, kernel, stage);
    }
    // A constant operand is evaluated and packed when compiling, however it is computed.
    if (use.inContraction) return isCompileTimeConstant(stage.body);
    return !repeatsWork(kernel, stage, use) || (isCheap(stage) && !use.inReduction);
  }

  /// Whether the rounding that storing the stage would do must happen without it. A sum keeps its precision,
  /// as do its terms and a weight that is decoded.
  bool needsRounding(const Stage& stage, const std::vector<Stage*>& readers) const {
    if (!isReal(stage.type) || byteSize(stage.type) != 2 || isDecodedWeight_[stage.id] ||
        findReduction(stage.body))
      return false;
    const Value reduction = findReduction(readers[0]->body);
    return !reduction || reduction->combiner != Opcode::Add || reduction->operands[0]->stage != &stage;
  }

  bool tryInline(Stage& stage, const std::vector<Stage*>& readers) {
    if (!isWorthInlining(stage, readers)) return false;
    const Value body = stage.body;
    if (needsRounding(stage, readers)) stage.body = rounded(body, stage.type);
    std::vector<Value> bodies;
    for (const Stage* reader : readers) {
      bodies.push_back(inlined(stage, reader->body));
      if (fitsInKernel(*reader, bodies.back(), limits_)) continue;
      stage.body = body;
      return false;
    }
    for (size_t i = 0; i < readers.size(); ++i) {
      readers[i]->body = bodies[i];
      readers_.add(*readers[i], stage.body);
      // A kernel is named after its reduction, since that is where its time goes.
      if (!findReduction(stage.body)) continue;
      readers[i]->label = stage.label;
      readers[i]->isHalfProduct = stage.isHalfProduct;
    }
    return true;
  }

  BindingLimits limits_;
  Readers readers_;
  std::vector<bool> isDecodedWeight_;  ///< by stage
};

}  // namespace

std::vector<Stage*> fuse(Program& program, const std::vector<const Stage*>& outputs,
                         const BindingLimits& limits) {
  const std::vector<Stage*> order = sortStages(program, outputs);
  Fusion fusion(program, order, limits);
  std::vector<Stage*> kernels;
  for (Stage* stage : order | std::views::reverse) {
    if (fusion.visit(*stage)) kernels.push_back(stage);
  }
  std::ranges::reverse(kernels);
  return kernels;
}

}  // namespace kiln
