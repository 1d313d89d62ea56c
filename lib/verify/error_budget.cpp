// Each trial is a conversion and a run, so the search must need few. It ranks the layers by the harm that
// each does alone, finds how many of the worst need full precision, and then tries to drop each one.
#include "lib/verify/error_budget.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace kiln {
namespace {

using Layers = std::set<size_t>;

class Search {
 public:
  Search(const Ir& ir, const PrecisionOptions& precision, const PassSwitches& passes, const Checker& checker)
      : ir_(ir), precision_(precision), passes_(passes), checker_(checker), names_(narrowableLayers(ir)) {}

  size_t layerCount() const { return names_.size(); }
  size_t trialCount() const { return errors_.size(); }

  Strings namesOf(const Layers& layers) const {
    Strings names;
    for (const size_t layer : layers) names.push_back(names_[layer]);
    return names;
  }

  double errorWith(const Layers& kept) {
    if (!errors_.contains(kept)) {
      PrecisionOptions precision = precision_;
      precision.skippedNames = namesOf(kept);
      const std::unique_ptr<Ir> trial = ir_.clone();
      markSkipped(*trial, precision);
      applyPrecision(*trial, precision);
      simplify(*trial, passes_);
      errors_[kept] = checker_.errorOf(*trial, Checker::Loop::Lacking);
    }
    return errors_[kept];
  }

  /// Returns the layers, the most harmful first. In a deep model, neighbours are measured together.
  std::vector<size_t> rank() {
    constexpr size_t mostTrials = 32;
    const size_t groupSize = (layerCount() + mostTrials - 1) / mostTrials;
    std::vector<size_t> order(layerCount());
    std::iota(order.begin(), order.end(), 0);
    std::vector<double> harm;
    for (const size_t layer : order) {
      Layers others(order.begin(), order.end());
      std::erase_if(others, [&](size_t other) { return other / groupSize == layer / groupSize; });
      harm.push_back(errorWith(others));
    }
    std::ranges::stable_sort(order, std::greater(), [&](size_t layer) { return harm[layer]; });
    return order;
  }

 private:
  const Ir& ir_;
  const PrecisionOptions& precision_;
  const PassSwitches& passes_;
  const Checker& checker_;
  Strings names_;
  std::map<Layers, double> errors_;
};

}  // namespace

Strings chooseFullPrecisionLayers(const Ir& ir, const PrecisionOptions& precision, const PassSwitches& passes,
                                  double budget, const Checker& checker, const MessageSink& inform) {
  Search search(ir, precision, passes, checker);
  if (search.layerCount() == 0 || search.errorWith({}) <= budget) return {};
  Layers kept;
  for (size_t layer = 0; layer < search.layerCount(); ++layer) kept.insert(layer);
  if (search.errorWith(kept) > budget) return search.namesOf(kept);

  inform(concat("the error is ", static_cast<float>(search.errorWith({})), "; looking for which of ",
                search.layerCount(), " layers to keep in full precision"));
  const std::vector<size_t> order = search.rank();
  for (size_t tooFew = 0; tooFew + 1 < kept.size();) {
    Layers worst(order.begin(), order.begin() + (tooFew + kept.size()) / 2);
    if (search.errorWith(worst) <= budget) {
      kept = std::move(worst);
    } else {
      tooFew = worst.size();
    }
  }
  // Errors can cancel, so leaving one layer out may let another go that could not before.
  for (size_t before = 0; before != kept.size();) {
    before = kept.size();
    for (auto layer = order.rbegin(); layer != order.rend(); ++layer) {
      if (kept.erase(*layer) > 0 && search.errorWith(kept) > budget) kept.insert(*layer);
    }
  }
  inform(concat("the search took ", search.trialCount(), " trials"));
  return search.namesOf(kept);
}

}  // namespace kiln
