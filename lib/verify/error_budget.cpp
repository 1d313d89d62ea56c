// Each trial is a conversion and a run, so the search must need few: it ranks the layers by the harm that
// each does alone, finds how many of the worst must be wide, and then tries each of those narrow again.
#include "lib/verify/error_budget.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace kiln {
namespace {

using Layers = std::set<size_t>;

class Search {
 public:
  Search(const Ir& ir, const CompilerOptions& options, const Checker& checker)
      : ir_(ir), options_(options), checker_(checker), names_(narrowableLayers(ir)) {}

  size_t layerCount() const { return names_.size(); }
  size_t trialCount() const { return errors_.size(); }

  Strings namesOf(const Layers& layers) const {
    Strings names;
    for (const size_t layer : layers) names.push_back(names_[layer]);
    return names;
  }

  double errorWith(const Layers& wide) {
    if (!errors_.contains(wide)) {
      PrecisionOptions precision = options_.precision;
      precision.skippedNames = namesOf(wide);
      const std::unique_ptr<Ir> trial = ir_.clone();
      applyPrecision(*trial, precision);
      simplify(*trial, options_.passes);
      errors_[wide] = checker_.errorOf(*trial, Checker::Loop::Lacking);
    }
    return errors_[wide];
  }

  /// The most harmful first. In a deep model, neighbours are measured together.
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
  const CompilerOptions& options_;
  const Checker& checker_;
  Strings names_;
  std::map<Layers, double> errors_;
};

}  // namespace

Strings chooseWideLayers(const Ir& ir, const CompilerOptions& options, double budget, const Checker& checker,
                         const Report& report) {
  Search search(ir, options, checker);
  if (search.layerCount() == 0 || search.errorWith({}) <= budget) return {};
  Layers wide;
  for (size_t layer = 0; layer < search.layerCount(); ++layer) wide.insert(layer);
  if (search.errorWith(wide) > budget) return search.namesOf(wide);

  report(concat("the error is ", static_cast<float>(search.errorWith({})), "; looking for which of ",
                search.layerCount(), " layers to keep wide"));
  const std::vector<size_t> order = search.rank();
  for (size_t tooFew = 0; tooFew + 1 < wide.size();) {
    Layers worst(order.begin(), order.begin() + (tooFew + wide.size()) / 2);
    if (search.errorWith(worst) <= budget) {
      wide = std::move(worst);
    } else {
      tooFew = worst.size();
    }
  }
  // Errors can cancel, so leaving one layer out may let another go that could not before.
  for (size_t before = 0; before != wide.size();) {
    before = wide.size();
    for (auto layer = order.rbegin(); layer != order.rend(); ++layer) {
      if (wide.erase(*layer) > 0 && search.errorWith(wide) > budget) wide.insert(*layer);
    }
  }
  report(concat("the search took ", search.trialCount(), " trials"));
  return search.namesOf(wide);
}

}  // namespace kiln
