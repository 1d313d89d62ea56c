#include "lib/codegen/serial_steps.h"

namespace kiln::codegen {
namespace {

using enum Step::Kind;

/// Copies to and from the pool of some serial kernels.
struct Copies {
  BundleBuilder& builder;
  const SerialKernels& serial;

  BufferRange inPool(const Stage& stage, const Expr& bytes) const {
    return {false, builder.tensorIndex(*serial.pool), serial.startOf(stage) * byteSize(stage.type), bytes};
  }
  BufferRange inPool(const Stage& stage) const { return inPool(stage, storageBytes(stage)); }
  BufferRange outside(const Stage& stage) const {
    return {false, builder.tensorIndex(stage), 0, storageBytes(stage)};
  }

  void add(const BufferRange& from, const BufferRange& to) const {
    builder.plan().steps.push_back({.kind = Copy,
                                    .label = serial.pool->label,
                                    .reads = {from},
                                    .writes = {to},
                                    .traffic = 2 * to.bytes});
  }
};

}  // namespace

void addSerialSteps(BundleBuilder& builder, const SerialChain& chain, const KernelShader& shader) {
  const Copies copies{builder, chain.links};
  builder.addShader(shader, chain.links.pool->label, chain.links.operations, 0);
  for (const Stage* stage : chain.results) copies.add(copies.inPool(*stage), copies.outside(*stage));
}

void addSerialSteps(BundleBuilder& builder, const SerialLoop& loop, const KernelShader& shader,
                    const Expr& stops, const std::function<void()>& addChecks) {
  std::vector<Step>& steps = builder.plan().steps;
  const std::string& label = loop.trip.pool->label;
  const auto nameOf = [](const Expr& size) { return size.asAtom()->name; };
  const Copies copies{builder, loop.trip};

  for (const Stage* stage : loop.carried) copies.add(copies.outside(*stage), copies.inPool(*stage));
  const auto top = std::ssize(steps);
  steps.push_back({.kind = Jump, .sizes = {stops}});
  addChecks();
  steps.push_back({.kind = Set,
                   .sizes = {loop.loop.counter, loop.mostTrips},
                   .names = {nameOf(loop.first), nameOf(loop.trips)}});
  builder.addShader(shader, label, loop.trip.operations * loop.trips, 0);
  if (loop.status) {
    steps.push_back({.kind = Read,
                     .label = label,
                     .reads = {copies.inPool(*loop.status)},
                     .names = {nameOf(loop.trips), nameOf(loop.loop.goesOn)}});
  }
  for (const auto& [destination, pieces] : loop.stacks) {
    const Expr row = pieces->shape[1] * byteSize(pieces->type);
    copies.add(copies.inPool(*pieces, loop.trips * row),
               {false, builder.tensorIndex(*destination), loop.first * row, loop.trips * row});
  }
  steps.push_back({.kind = Set, .sizes = {loop.first + loop.trips}, .names = {nameOf(loop.loop.counter)}});
  steps.push_back({.kind = Jump, .sizes = {1}, .target = top});
  steps[top].target = std::ssize(steps);
  for (const Stage* stage : loop.carried) copies.add(copies.inPool(*stage), copies.outside(*stage));
}

}  // namespace kiln::codegen
