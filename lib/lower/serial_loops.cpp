#include "lib/lower/serial_loops.h"

#include <algorithm>
#include <ranges>

#include "kiln/kernel/traversal.h"
#include "lib/expr/named_sizes.h"
#include "lib/lower/lower.h"
#include "lib/lower/work.h"

namespace kiln {
namespace {

using enum ElementType;

/// A dispatch of more trips could outlast a watchdog, or the limit that old lavapipe puts on loops.
constexpr int64_t mostTripsInDispatch = 256;
constexpr int64_t mostStackedBytes = 4 << 20;
constexpr size_t mostKernels = 32;
constexpr int64_t alignment = 32;

/// Whether a kernel that keeps `counter` in a variable can compute the expression.
bool canFollow(const Expr& expr, const Expr& counter) {
  return std::ranges::all_of(expr.terms(), [&](const Term& term) {
    return std::ranges::all_of(term.factors, [&](const AtomPointer& atom) {
      if (Expr(atom) == counter) return true;
      if (isComputedOnHost(*atom)) return !Expr(atom).mentions(counter);
      return std::ranges::all_of(atom->operands, [&](const Expr& part) { return canFollow(part, counter); });
    });
  });
}

/// How much the expression changes in each trip, if that is a constant.
std::optional<int64_t> slopeOf(const Expr& expr, const Expr& counter) {
  int64_t slope = 0;
  for (const Term& term : expr.terms()) {
    if (term.factors.size() == 1 && Expr(term.factors[0]) == counter) slope = term.coefficient;
  }
  return (expr - slope * counter).mentions(counter) ? std::nullopt : std::optional(slope);
}

class Finder {
 public:
  Finder(LoweredModel& model, const CountedLoop& loop)
      : model_(model), program_(model.program), loop_(loop), counter_(loop.counter), result_{loop} {
    const std::string& name = counter_.asAtom()->name;
    result_.first = Expr::size(name + ".first");
    result_.trips = Expr::size(name + ".trips");
  }

  std::optional<SerialLoop> find(int64_t mostWork) {
    const auto& controls = program_.controls();
    program_.setLabel("Loop");
    for (size_t segment = loop_.exit + 1; segment < loop_.back; ++segment) {
      const auto kernels = std::ranges::equal_range(model_.stored, segment, {}, &Stage::segment);
      if (!std::ranges::all_of(kernels, [&](Stage* kernel) { return addKernel(*kernel); }) ||
          !addControl(controls[segment], segment + 1 == loop_.back))
        return std::nullopt;
    }
    if (result_.kernels.empty() || result_.kernels.size() > mostKernels || !limitTrips() ||
        result_.operations.mentions(counter_))
      return std::nullopt;
    result_.isUsed = clamp(mostWork + 1 - result_.operations, 0, 1);
    if (result_.isUsed == 0) return std::nullopt;
    layOutPool();
    return std::move(result_);
  }

 private:
  bool addKernel(Stage& stage) {
    const LoweredKernel kernel(stage);
    const auto isFine = [&](const Value& node) {
      return node->opcode != Opcode::While &&
             !(node->stage && product(node->stage->shape).mentions(counter_)) &&
             std::ranges::all_of(node->indices,
                                 [&](const Expr& index) { return canFollow(index, counter_); });
    };
    if (kernel.as<Attention>() || kernel.as<PluginKernel>() || product(stage.shape).mentions(counter_) ||
        !std::ranges::all_of(nodesOf(stage.body), isFine))
      return false;
    if (product(stage.shape) == 0) return true;
    if (kernel.as<Scatter>()) {
      const Stage* base = stage.body->operands[0]->stage;
      if (base && &ownerOf(*base) != &ownerOf(stage) && !addCopy(*base, stage, 0)) return false;
      result_.operations = result_.operations + product(extentsOf(stage.body->indices));
    }
    result_.operations = result_.operations + countOperations(kernel);
    result_.kernels.push_back(kernel);
    return true;
  }

  bool addCopy(const Stage& source, const Stage& destination, const Expr& start) {
    Stage& copy = program_.compute(source.type, {product(source.shape)},
                                   [&](const Indices& at) { return source(unflatten(at[0], source.shape)); });
    copy.storage = &destination;
    copy.start = start;
    return addKernel(copy);
  }

  bool addControl(const Control& control, bool isLast) {
    if (control.kind == Control::Kind::Set) return isLast && addStatus(control);
    if (control.kind == Control::Kind::Read) {
      condition_ = control.source;
      return control.sizes == std::vector{loop_.goesOn};
    }
    if (control.kind == Control::Kind::Jump) return false;
    const Stage& source = *control.source;
    const Expr count = product(source.shape);
    if (count == 0) return true;
    if (control.values[0] == 0) {
      result_.carried.push_back(control.destination);
      return count == product(control.destination->shape) && addCopy(source, *control.destination, 0);
    }
    // Its number of rows is known once all the stacks are.
    Stage& pieces = program_.input(source.type, {0, count});
    pieces_.push_back(&pieces);
    result_.stacks.push_back({control.destination, &pieces});
    return control.values[0] == counter_ * count &&
           addCopy(source, pieces, (counter_ - result_.first) * count);
  }

  bool addStatus(const Control& set) {
    if (set.sizes.size() > 2) return false;
    if (set.sizes.size() == 1 || set.values[1] == 1) return true;
    Stage& status = program_.compute(Int32, {2}, [&](const Indices& at) {
      const Value goesOn = condition_ ? (*condition_)({}) : cast(indexValue(set.values[1]), Int32);
      return select(less(cast(indexValue(at[0]), Int32), 1),
                    cast(indexValue(counter_ - result_.first + 1), Int32), goesOn);
    });
    result_.status = &status;
    return addKernel(status);
  }

  /// The plan checks requirements only for a dispatch's first trip, so it must stop before one would fail.
  bool limitTrips() {
    Expr rowBytes;
    for (const Stage* pieces : pieces_) rowBytes = rowBytes + pieces->shape[1] * byteSize(pieces->type);
    const Expr rows = clamp(floorDiv(mostStackedBytes, max(rowBytes, 1)), 1, mostTripsInDispatch);
    for (Stage* pieces : pieces_) pieces->shape[0] = rows;
    result_.mostTrips = min(rows, loop_.limit - counter_);
    for (auto entry = model_.requirements.upper_bound(loop_.exit);
         entry != model_.requirements.upper_bound(loop_.back); ++entry) {
      const Expr& margin = entry->second.nonNegative;
      const auto slope = slopeOf(margin, counter_);
      if (!slope) return false;
      if (*slope < 0) result_.mostTrips = min(result_.mostTrips, floorDiv(margin, -*slope) + 1);
    }
    return true;
  }

  // The first stage to be copied in goes last, so that a pool that is allocated on its first write is whole.
  void layOutPool() {
    std::vector<const Stage*> owners = result_.carried;
    std::vector<const Stage*> mentioned;
    for (const LoweredKernel& kernel : result_.kernels) {
      if (std::ranges::count(owners, &ownerOf(*kernel.stage)) == 0) owners.push_back(&ownerOf(*kernel.stage));
      std::ranges::copy(sourcesOf(kernel.stage->body), std::back_inserter(mentioned));
      mentioned.push_back(kernel.stage);
    }
    Expr blocks;
    Expr bytes;
    for (const Stage* owner : owners | std::views::reverse) {
      result_.starts.emplace_back(owner, named(blocks) * (alignment / byteSize(owner->type)));
      bytes = blocks * alignment + storageBytes(*owner);
      blocks = blocks + ceilDiv(storageBytes(*owner), alignment);
    }
    std::set<const Stage*> seen(owners.begin(), owners.end());
    for (const Stage* stage : mentioned) {
      if (seen.insert(stage).second && std::ranges::count(owners, &ownerOf(*stage)) > 0)
        result_.starts.emplace_back(stage, result_.startOf(ownerOf(*stage)) + stage->start);
    }
    const auto cost = [](const LoweredKernel& kernel) { return estimate(countOperations(kernel)); };
    program_.setLabel(concat("loop over ", std::ranges::max(result_.kernels, {}, cost).stage->label));
    result_.pool = &program_.input(Uint8, {bytes * result_.isUsed});
    result_.pool->isPinned = true;
  }

  LoweredModel& model_;
  Program& program_;
  const CountedLoop& loop_;
  Expr counter_;
  SerialLoop result_;
  std::vector<Stage*> pieces_;
  const Stage* condition_ = nullptr;
};

}  // namespace

Expr SerialLoop::startOf(const Stage& stage) const {
  return std::ranges::find(starts, &stage, &decltype(starts)::value_type::first)->second;
}

std::vector<SerialLoop> findSerialLoops(LoweredModel& model, const Target& target) {
  std::vector<SerialLoop> loops;
  for (const CountedLoop& loop : model.program.loops()) {
    if (auto serial = Finder(model, loop).find(target.mostSerialWork)) loops.push_back(std::move(*serial));
  }
  return loops;
}

}  // namespace kiln
