#include "lib/lower/serial_loops.h"

#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/expr/named_sizes.h"
#include "lib/lower/lower.h"

namespace kiln {
namespace {

using enum ElementType;

/// A dispatch of more trips could outlast a watchdog, or the limit that old lavapipe puts on loops.
constexpr int64_t mostTripsInDispatch = 256;
constexpr int64_t mostStackedBytes = 4 << 20;
constexpr size_t mostKernels = 32;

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
    if (result_.trip.kernels.empty() || result_.trip.kernels.size() > mostKernels || !limitTrips() ||
        result_.trip.operations.mentions(counter_))
      return std::nullopt;
    result_.isUsed = clamp(mostWork + 1 - result_.trip.operations, 0, 1);
    if (result_.isUsed == 0) return std::nullopt;
    result_.trip.layOutPool(program_, "loop over", result_.carried, result_.isUsed);
    return std::move(result_);
  }

 private:
  bool addKernel(Stage& stage) {
    const LoweredKernel kernel(stage);
    const auto isFine = [&](const Value& node) {
      return !(node->stage && product(node->stage->shape).mentions(counter_)) &&
             std::ranges::all_of(node->indices,
                                 [&](const Expr& index) { return canFollow(index, counter_); });
    };
    if (product(stage.shape).mentions(counter_) || !std::ranges::all_of(nodesOf(stage.body), isFine))
      return false;
    if (product(stage.shape) == 0) return true;
    if (kernel.as<Scatter>()) {
      const Stage* base = stage.body->operands[0]->stage;
      if (base && &ownerOf(*base) != &ownerOf(stage) && !addCopy(*base, stage, 0)) return false;
    }
    return result_.trip.add(kernel);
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

  LoweredModel& model_;
  Program& program_;
  const CountedLoop& loop_;
  Expr counter_;
  SerialLoop result_;
  std::vector<Stage*> pieces_;
  const Stage* condition_ = nullptr;
};

}  // namespace

std::vector<SerialLoop> findSerialLoops(LoweredModel& model, const Target& target) {
  std::vector<SerialLoop> loops;
  for (const CountedLoop& loop : model.program.loops()) {
    if (auto serial = Finder(model, loop).find(target.mostSerialWork)) loops.push_back(std::move(*serial));
  }
  return loops;
}

}  // namespace kiln
