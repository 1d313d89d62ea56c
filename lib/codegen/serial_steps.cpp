#include "lib/codegen/serial_steps.h"

namespace kiln::codegen {

void addSerialSteps(BundleBuilder& builder, const SerialLoop& loop, const KernelShader& shader,
                    const Expr& stops, const std::function<void()>& addChecks) {
  using enum Step::Kind;
  std::vector<Step>& steps = builder.plan().steps;
  const std::string& label = loop.pool->label;
  const auto nameOf = [](const Expr& size) { return size.asAtom()->name; };
  const auto inPool = [&](const Stage& stage, const Expr& bytes) {
    return BufferRange{false, builder.tensorIndex(*loop.pool), loop.startOf(stage) * byteSize(stage.type),
                       bytes};
  };
  const auto copy = [&](const BufferRange& from, const BufferRange& to) {
    steps.push_back({.kind = Copy, .label = label, .reads = {from}, .writes = {to}, .traffic = 2 * to.bytes});
  };
  const auto whole = [&](const Stage& stage) {
    return BufferRange{false, builder.tensorIndex(stage), 0, storageBytes(stage)};
  };

  for (const Stage* stage : loop.carried) copy(whole(*stage), inPool(*stage, storageBytes(*stage)));
  const auto top = std::ssize(steps);
  steps.push_back({.kind = Jump, .sizes = {stops}});
  addChecks();
  steps.push_back({.kind = Set,
                   .sizes = {loop.loop.counter, loop.mostTrips},
                   .names = {nameOf(loop.first), nameOf(loop.trips)}});
  builder.addShader(shader, label, loop.operations * loop.trips, 0);
  if (loop.status) {
    steps.push_back({.kind = Read,
                     .label = label,
                     .reads = {inPool(*loop.status, storageBytes(*loop.status))},
                     .names = {nameOf(loop.trips), nameOf(loop.loop.goesOn)}});
  }
  for (const auto& [destination, pieces] : loop.stacks) {
    const Expr row = pieces->shape[1] * byteSize(pieces->type);
    copy(inPool(*pieces, loop.trips * row),
         {false, builder.tensorIndex(*destination), loop.first * row, loop.trips * row});
  }
  steps.push_back({.kind = Set, .sizes = {loop.first + loop.trips}, .names = {nameOf(loop.loop.counter)}});
  steps.push_back({.kind = Jump, .sizes = {1}, .target = top});
  steps[top].target = std::ssize(steps);
  for (const Stage* stage : loop.carried) copy(inPool(*stage, storageBytes(*stage)), whole(*stage));
}

}  // namespace kiln::codegen
