#include "lib/lower/lowered_kernel.h"

namespace kiln {
namespace {

bool sharesReductions(const Statistics& statistics) {
  const double length = estimate(termCount(statistics.reductions[0]));
  return statistics.reductions.size() > 1 || (!statistics.alongRow.empty() && length >= shortestSharedRow);
}

}  // namespace

LoweredKernel::LoweredKernel(Stage& stage) : stage(&stage), reduction(findReduction(stage.body)) {
  if (stage.body->opcode == Opcode::PluginCode) {
    kind = PluginKernel();
  } else if (stage.body->opcode == Opcode::Scatter) {
    kind = Scatter();
  } else if (!reduction) {
    kind = Map();
  } else if (auto products = findRowProducts(stage)) {
    kind = std::move(*products);
  } else if (auto attention = findAttention(stage)) {
    kind = std::move(*attention);
  } else if (auto contraction = findContraction(stage)) {
    kind = std::move(*contraction);
  } else if (auto statistics = findStatistics(stage); statistics && sharesReductions(*statistics)) {
    kind = std::move(*statistics);
  }
}

}  // namespace kiln
