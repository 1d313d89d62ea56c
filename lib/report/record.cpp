#include "lib/report/record.h"

#include <chrono>

namespace kiln {
namespace {

class Recorder {
 public:
  Recorder(const Ir& ir, ModelRecord& record) : ir_(ir), record_(record) {}

  void noteStep(const Progress& progress) {
    const std::chrono::duration<double, std::milli> time = Clock::now() - start_;
    record_.steps.push_back(
        {progress, static_cast<Checkpoint>(record_.checkpoints.size()), countOperators(ir_), time.count()});
  }

  /// These two stages do not announce themselves, as a check has nothing to learn from them.
  void noteStage(Checkpoint checkpoint) {
    if (countOperators(ir_) == record_.steps.back().operators) return;
    noteStep({checkpoint == Checkpoint::Bwd0 ? "the backward pass" : "pruning"});
  }

  void noteCheckpoint(Checkpoint checkpoint) {
    record_.checkpoints[checkpoint] = record_.steps.back().operators;
  }
  void restartClock() { start_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;

  const Ir& ir_;
  ModelRecord& record_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace

OperatorCounts countOperators(const Ir& ir) {
  OperatorCounts counts;
  for (const Graph* graph : ir.getAllGraphs()) {
    for (const Op* op : graph->ops()) ++counts[op->type()];
  }
  return counts;
}

int64_t totalOf(const OperatorCounts& counts) {
  int64_t total = 0;
  for (const auto& [type, count] : counts) total += count;
  return total;
}

std::string describeChange(OperatorCounts before, OperatorCounts after) {
  std::string text =
      concat(totalOf(before), " operators imported, ", totalOf(after), " after the transforms");
  for (const auto& [type, count] : after) before.emplace(type, 0);
  for (const auto& [type, count] : before) {
    const size_t width = concat(type, ' ', count).size();
    if (count != after[type])
      text += concat("\n  ", type, std::string(std::max<size_t>(width, 28) - width + 1, ' '), count, " -> ",
                     after[type]);
  }
  return text;
}

void recordStages(const Ir& ir, ModelRecord& record, StageHooks& hooks) {
  const auto recorder = std::make_shared<Recorder>(ir, record);
  const auto precede = [&](auto& hook, auto note) {
    hook = [recorder, note, rest = hook](const auto& argument) {
      (*recorder.*note)(argument);
      if (rest) rest(argument);
      recorder->restartClock();
    };
  };
  precede(hooks.afterStep, &Recorder::noteStep);
  precede(hooks.afterStage, &Recorder::noteStage);
  precede(hooks.atCheckpoint, &Recorder::noteCheckpoint);
}

}  // namespace kiln
