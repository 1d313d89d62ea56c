// Each of the serial kernels keeps its own schedule. Its workgroups become the trips of an inner loop.
#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/lower/work.h"
#include "lib/schedule/candidates.h"
#include "lib/schedule/write_shader.h"

namespace kiln::codegen {
namespace {

using Kind = Schedule::Kind;

/// All the kernels must take workgroups of one size.
Schedule chooseSerialSchedule(const LoweredKernel& kernel, const Target& target) {
  Schedules schedules = candidateSchedules(kernel, target);
  std::erase_if(schedules, [](const Schedule& schedule) { return schedule.kind == Kind::SharedTiles; });
  if (schedules[0].kind == Kind::Rows) schedules[0].partitions = target.workgroupSize;
  // Drivers take far longer to compile one long shader than several short ones.
  constexpr double leastTiledWork = 8192;
  const bool isWorthTiling = estimate(countOperations(kernel)) >= leastTiledWork;
  schedules[0].steps = std::min<int64_t>(schedules[0].steps, isWorthTiling ? 16 : 4);
  if (!isWorthTiling) schedules[0].rows = schedules[0].vectors = 1;
  return schedules[0];
}

/// Puts a barrier before each kernel that conflicts with an earlier one.
class Barriers {
 public:
  explicit Barriers(Builder& b) : b_(b) {}

  void before(const Stage& kernel) {
    std::vector<const Stage*> sources = sourcesOf(kernel.body);
    for (const Stage*& source : sources) source = &ownerOf(*source);
    const Stage* result = &ownerOf(kernel);
    if (read_.contains(result) || written_.contains(result) ||
        std::ranges::any_of(sources, [&](const Stage* source) { return written_.contains(source); }))
      add();
    read_.insert(sources.begin(), sources.end());
    written_.insert(result);
  }

  void add() {
    b_.add({.op = shader::Op::Barrier, .number = 1});
    read_.clear();
    written_.clear();
  }

 private:
  Builder& b_;
  std::set<const Stage*> read_;
  std::set<const Stage*> written_;
};

}  // namespace

ScheduledShader writeSerial(const SerialKernels& serial, const SerialLoop* loop, const Target& target,
                            LoweredModel& model) {
  // Packing changes a kernel's body, and the plan may need the original for larger trips.
  std::deque<Stage> stages;
  std::vector<std::pair<LoweredKernel, Schedule>> kernels;
  Pooled places;
  for (const auto& [stage, start] : serial.starts) places.push_back({stage, {serial.pool, start}});
  Node sources{.opcode = Opcode::PluginCode};
  for (const LoweredKernel& original : serial.kernels) {
    LoweredKernel kernel(stages.emplace_back(*original.stage));
    const Schedule schedule = chooseSerialSchedule(kernel, target);
    prepareWeights(kernel, schedule, target, model);
    kernels.emplace_back(kernel, schedule);
    places.push_back({kernel.stage, {serial.pool, serial.startOf(*original.stage)}});
    for (const Stage* source : sourcesOf(kernel.stage->body)) {
      if (std::ranges::count(places, source, &Pooled::value_type::first) == 0)
        sources.operands.push_back(wholeStage(*source));
    }
  }
  Stage whole = *serial.pool;
  whole.body = Value(std::move(sources));
  const Pooled pooled = poolSources(whole, target, model.program);
  places.insert(places.end(), pooled.begin(), pooled.end());

  shader::Shader shader;
  shader.isSerial = true;
  Builder b(shader, target);
  Tensors tensors(b, *serial.pool, places);
  b.localIndex(target.workgroupSize);
  Barriers barriers(b);
  const auto emitAll = [&] {
    for (size_t i = 0; i < kernels.size(); ++i) {
      barriers.before(*serial.kernels[i].stage);
      tensors.storeTo(*kernels[i].first.stage);
      emitKernel(b, tensors, kernels[i].first, kernels[i].second);
    }
  };
  const auto emitTrip = [&](Id trip) {
    b.add({.op = shader::Op::Bind,
           .operands = {b.apply(Opcode::Add, {b.index(loop->first), trip})},
           .name = loop->loop.counter.asAtom()->name});
    emitAll();
    barriers.add();
    if (!loop->status) return;
    const Id isOver = b.apply(Opcode::LessEqual, {tensors.load(*loop->status, {1}), b.integer(0)});
    barriers.add();  // The next trip writes the status again.
    b.when(isOver, [&] { b.add({shader::Op::Break}); });
  };
  loop ? b.block({.op = shader::Op::Loop, .operands = {b.index(loop->trips)}}, emitTrip) : emitAll();
  shader.grid = {1, 1, 1};
  return {std::move(shader), tensors.stages(), pooled};
}

}  // namespace kiln::codegen
