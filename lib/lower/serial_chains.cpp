#include "lib/lower/serial_chains.h"

#include <algorithm>
#include <span>
#include <unordered_map>

#include "kiln/kernel/traversal.h"
#include "lib/lower/lower.h"
#include "lib/lower/work.h"

namespace kiln {
namespace {

/// Most periods divide this, so the chains of a repeated layer have the same shader.
constexpr size_t chainLength = 12;

bool isTiny(const LoweredKernel& kernel) {
  constexpr int64_t mostOperations = 4096;
  constexpr size_t mostNodes = 32;
  const Expr operations = countOperations(kernel);
  return operations.isConstant() && operations != 0 && operations.constant() <= mostOperations &&
         nodesOf(kernel.stage->body).size() <= mostNodes && !kernel.stage->storage && !kernel.as<Scatter>() &&
         SerialKernels().add(kernel);
}

}  // namespace

std::map<const Stage*, SerialChain> findSerialChains(LoweredModel& model) {
  const std::span<const LoweredKernel> kernels = model.kernels;
  std::unordered_map<const Stage*, size_t> lastReaders;
  for (size_t place = 0; place < kernels.size(); ++place) {
    for (const Stage* source : sourcesOf(kernels[place].stage->body)) lastReaders[source] = place;
  }
  std::map<const Stage*, SerialChain> chains;
  const auto addChain = [&](size_t first, size_t end) {
    SerialChain chain;
    for (const LoweredKernel& kernel : kernels.subspan(first, end - first)) {
      chain.links.add(kernel);
      if (kernel.stage->isPinned || lastReaders[kernel.stage] >= end) chain.results.push_back(kernel.stage);
    }
    // Kernels that do not wait for each other gain nothing.
    if (4 * chain.results.size() > end - first) return;
    chain.links.layOutPool(model.program, "chain with", {}, 1);
    chains.emplace(kernels[first].stage, std::move(chain));
  };
  for (size_t first = 0; first < kernels.size();) {
    size_t end = first;
    while (end < kernels.size() && kernels[end].stage->segment == kernels[first].stage->segment &&
           isTiny(kernels[end]) && !model.fewRowsForms.contains(kernels[end].stage))
      ++end;
    // A short run costs little, and its kernels may share their shaders with others.
    for (const bool isLong = end - first >= 2 * chainLength; isLong && first + chainLength <= end;
         first += chainLength)
      addChain(first, first + chainLength);
    first = std::max(end, first + 1);
  }
  return chains;
}

}  // namespace kiln
