#include "lib/lower/serial_kernels.h"

#include <algorithm>
#include <ranges>

#include "kiln/kernel/traversal.h"
#include "kiln/support/text.h"
#include "lib/expr/named_sizes.h"
#include "lib/lower/work.h"

namespace kiln {

bool SerialKernels::add(const LoweredKernel& kernel) {
  const Value& body = kernel.stage->body;
  // The work of a While is unknown, so it may be far too much for one workgroup.
  if (kernel.as<Attention>() || kernel.as<PluginKernel>() || !nodesOf(body, Opcode::While).empty())
    return false;
  if (kernel.as<Scatter>()) operations = operations + termCount(body);
  operations = operations + countOperations(kernel);
  kernels.push_back(kernel);
  return true;
}

// The first of `others` goes last, so that copying it into a pool that has no memory yet allocates it all.
void SerialKernels::layOutPool(Program& program, const std::string& kind, std::vector<const Stage*> others,
                               const Expr& isUsed) {
  constexpr int64_t alignment = 32;
  std::vector<const Stage*> owners = std::move(others);
  std::vector<const Stage*> mentioned;
  for (const LoweredKernel& kernel : kernels) {
    if (std::ranges::count(owners, &ownerOf(*kernel.stage)) == 0) owners.push_back(&ownerOf(*kernel.stage));
    std::ranges::copy(sourcesOf(kernel.stage->body), std::back_inserter(mentioned));
    mentioned.push_back(kernel.stage);
  }
  Expr blocks;
  Expr bytes;
  for (const Stage* owner : owners | std::views::reverse) {
    starts.emplace_back(owner, named(blocks) * (alignment / byteSize(owner->type)));
    bytes = blocks * alignment + storageBytes(*owner);
    blocks = blocks + ceilDiv(storageBytes(*owner), alignment);
  }
  std::set<const Stage*> seen(owners.begin(), owners.end());
  for (const Stage* stage : mentioned) {
    if (seen.insert(stage).second && std::ranges::count(owners, &ownerOf(*stage)) > 0)
      starts.emplace_back(stage, startOf(ownerOf(*stage)) + stage->start);
  }
  const auto cost = [](const LoweredKernel& kernel) { return estimate(countOperations(kernel)); };
  program.setLabel(concat(kind, ' ', std::ranges::max(kernels, {}, cost).stage->label));
  pool = &program.input(ElementType::Uint8, {bytes * isUsed});
  pool->isPinned = true;
}

Expr SerialKernels::startOf(const Stage& stage) const {
  return std::ranges::find(starts, &stage, &decltype(starts)::value_type::first)->second;
}

}  // namespace kiln
