#include "lib/runtime/launch/stream.h"

#include <algorithm>
#include <utility>

#include "kiln/support/error.h"

namespace kiln::runtime {

Binder::Arguments Stream::Launch::arguments() const {
  Binder::Arguments values;
  for (const Operand& operand : operands) values.push_back(operand.value ? &*operand.value : nullptr);
  return values;
}

Stream::Stream(std::shared_ptr<const Device> device)
    : device_(std::move(device)), binder_(*device_, recorder_), recorder_(*device_) {}

void Stream::launch(const FunctionPointer& function, std::vector<Operand> operands) {
  if (function->device != device_) throw UsageError("it is on another device than the stream");
  for (const Operand& operand : operands) {
    if (operand.variable) throw UsageError("graph_parameter is for kiln_graph_add, and not for a launch");
  }
  Launch launch{function, std::move(operands)};
  launch.sizes = Binder::sizesOf(*function, launch.arguments());
  queued_.push_back(std::move(launch));
}

bool Stream::canReplay(const std::vector<Launch>& launches) const {
  const auto isSame = [&](const Operand& before, const Operand& now) {
    if (!before.value || !now.value) return !before.value && !now.value;
    return before.value->place == now.value->place && before.value->shape == now.value->shape &&
           (!binder_.affectsCommands(*before.value) || before.value->data == now.value->data);
  };
  return recorder_.canReplay() &&
         std::ranges::equal(recorded_, launches, [&](const Launch& before, const Launch& now) {
           return before.function == now.function &&
                  std::ranges::equal(before.operands, now.operands, isSame);
         });
}

void Stream::replay(std::vector<Launch>& launches) {
  for (size_t i = 0; i < launches.size(); ++i) {
    for (size_t position = 0; position < launches[i].operands.size(); ++position) {
      if (auto& value = launches[i].operands[position].value)
        recorded_[i].operands[position].value->data = std::move(value->data);
    }
  }
  binder_.writeValues();
  recorder_.replay();
}

void Stream::record(std::vector<Launch> launches, void* external) {
  ++recordingCount_;
  bool hasStarted = false;
  const auto recordLaunches = [&] {
    recorded_ = std::move(launches);
    binder_.reset();
    std::vector<Binder::Action> actions;
    for (Launch& launch : recorded_)
      actions.push_back(binder_.bind(*launch.function, launch.arguments(), launch.sizes, &launch.results));
    binder_.writeValues();
    hasStarted = true;
    for (const Binder::Action& action : actions) action();
  };
  try {
    recorder_.submit(recordLaunches, external);
  } catch (...) {
    if (hasStarted) binder_.resetStates();  // they have advanced past runs that will not happen
    throw;
  }
}

void Stream::submit(void* external) {
  if (queued_.empty()) return;
  std::vector<Launch> launches = std::exchange(queued_, {});
  hasResults_ = false;
  recorder_.wait();
  if (!external && canReplay(launches)) {
    replay(launches);
  } else {
    record(std::move(launches), external);
  }
  hasResults_ = true;
}

void Stream::wait() {
  submit();
  recorder_.wait();
}

kiln_tensor Stream::result(size_t launch, size_t index) {
  wait();
  if (!hasResults_) throw UsageError("the stream has no results: nothing was launched, or it failed");
  if (launch >= recorded_.size())
    throw UsageError("there is no launch ", launch, "; the last submission had ", recorded_.size());
  const Signature& signature = recorded_[launch].function->signature;
  if (index >= signature.results.size())
    throw UsageError(quote(signature.name), " has no result ", index, "; it has ", signature.results.size());
  const auto& [shape, place] = recorded_[launch].results[index];
  return {signature.results[index].name.c_str(),
          static_cast<int32_t>(signature.results[index].type),
          shape.size(),
          shape.data(),
          place.buffer ? place.host() : nullptr,
          static_cast<size_t>(place.bytes)};
}

void Stream::resetStates() {
  binder_.resetStates();
  recorder_.forbidReplay();
}

}  // namespace kiln::runtime
