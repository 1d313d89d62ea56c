#include "lib/runtime/execution.h"

#include <algorithm>
#include <utility>

#include "kiln/support/array.h"
#include "kiln/support/error.h"
#include "lib/expr/size_names.h"
#include "lib/plan/memory_plan.h"

namespace kiln::runtime {
namespace {

bool isPersistent(const std::string& size) { return size.starts_with(std::string(2, lateMark)); }

/// The error names the inputs whose sizes break the requirement.
InputError unmetRequirement(const Plan& plan, const Expr& nonNegative, const std::string& message,
                            const SizeValues& sizes) {
  std::vector<std::string> culprits;
  for (const auto& [size, value] : sizes) {
    if (!nonNegative.mentions(Expr::size(size))) continue;
    if (size.starts_with(lateMark)) {
      if (std::ranges::count(culprits, "this data") == 0) culprits.emplace_back("this data");
      continue;
    }
    std::vector<std::string> names;
    for (const Port& input : plan.inputs) {
      if (std::ranges::count(input.shape, Expr::size(size)) > 0) names.push_back(quote(input.name));
    }
    culprits.push_back(
        concat(hintOf(size), " = ", value, " (from ", names.empty() ? "the state" : join(names), ')'));
  }
  return InputError("the model cannot take ", join(culprits, " with "), ": ", withoutLateNames(message));
}

}  // namespace

Execution::Execution(const Module& module, const Plan& plan)
    : module_(module),
      plan_(plan),
      memory_(module_.device(), plan),
      states_(module_.device(), plan, memory_),
      readBack_(module_.device(), Memory::Host) {
  for (const Step& step : plan.steps) {
    for (const std::string& name : step.names) {
      if (isPersistent(name)) persistentSizes_[name] = 0;
    }
    for (const BufferRange& range : step.writes) writtenTensors_.insert(range.index);
    if (step.kind == Step::Kind::Dispatch && module_.pipeline(step.kernel).access == BufferAccess::Addresses)
      usesAddresses_ = true;
  }
}

std::vector<int64_t> Execution::valuesOf(std::span<const Expr> sizes) const {
  std::vector<int64_t> values;
  values.reserve(sizes.size());
  for (const Expr& size : sizes) values.push_back(valueOf(size));
  return values;
}

void Execution::setSize(const std::string& name, int64_t value) {
  sizes_[name] = value;
  namedValues_.clear();
  std::erase_if(tables_,
                [](const auto& entry) { return std::ranges::any_of(entry.first, mentionsLateSize); });
}

int64_t Execution::fixedValue(const Expr& size) {
  const int64_t value = valueOf(size);
  assumptions_.add(size, {value, value});
  return value;
}

void Execution::fillTable(const std::vector<Expr>& table, const Place& place) const {
  for (size_t i = 0; i < table.size(); ++i) storeSize(valueOf(table[i]), place.host() + sizeof(int32_t) * i);
}

Place Execution::placeOfTable(const std::vector<Expr>& table, Recorder& recorder) {
  if (const auto found = tables_.find(table); found != tables_.end()) return found->second;
  constexpr int64_t sizesInRow = 4;  // a uniform buffer is made of rows of 16 bytes
  const auto [onHost, forKernels] = recorder.stage(4 * sizesInRow * (std::ssize(table) / sizesInRow + 1));
  fillTable(table, onHost);
  if (std::ranges::count_if(table, [&](const Expr& size) { return assumptions_.isFollowed(size); }) > 0) {
    for (const Expr& size : table) {
      // Only the sizes of a run are known when it is replayed.
      if (mentionsLateSize(size)) recorder.forbidReplay();
    }
    changingTables_.emplace_back(&table, onHost);
  }
  return tables_[table] = forKernels;
}

void Execution::recordDispatch(const Step& step, std::vector<Place> places, const std::vector<int64_t>& sizes,
                               Recorder& recorder) {
  const bool hasTable = !step.table.empty();
  std::vector<int64_t> grid;
  for (const Expr& count : step.grid)
    grid.push_back(hasTable && grid.size() < 2 ? roomFor(count) : fixedValue(count));
  if (hasTable) places.insert(places.begin(), placeOfTable(step.table, recorder));
  recorder.dispatch(module_.pipeline(step.kernel), places, places.size() - step.writes.size(), sizes, grid,
                    valueOf(step.operations));
}

std::vector<Place> Execution::placesOf(const Step& step, Recorder& recorder) {
  std::vector<Place> places;
  for (const auto* ranges : {&step.reads, &step.writes}) {
    for (const BufferRange& range : *ranges) {
      const int64_t offset = fixedValue(range.offset);
      const int64_t bytes =
          step.kind == Step::Kind::Dispatch ? roomFor(range.bytes) : fixedValue(range.bytes);
      if (range.isWeight) {
        const Place& whole = module_.weight(range.index);
        if (offset < 0 || bytes < 0 || bytes > whole.bytes - offset)
          throw InputError("it reaches outside a weight");
        places.push_back(whole.part(offset, bytes));
      } else {
        if (memory_.isState(range.index) && offset >= 0)
          memory_.reserveState(range.index, offset + bytes, recorder);
        places.push_back(ranges == &step.reads ? memory_.toRead(range.index, offset, bytes)
                                               : memory_.toWrite(range.index, offset, bytes, recorder));
      }
    }
  }
  return places;
}

void Execution::readSizesBack(const Step& step, const Place& place, Recorder& recorder) {
  readBack_.reset();
  const Place staging = readBack_.take(place.bytes);
  recorder.copy(place, staging);
  recorder.flush();
  for (size_t i = 0; i < step.names.size(); ++i)
    setSize(step.names[i], std::max<int64_t>(loadScalar(ElementType::Int32, staging.host(), i).integer(), 0));
}

void Execution::check(const Expr& nonNegative, const std::string& message) {
  if (valueOf(nonNegative) < 0) throw unmetRequirement(plan_, nonNegative, message, sizes_);
  assumptions_.add(nonNegative, {0, INT64_MAX});
}

void Execution::recordStep(const Step& step, Recorder& recorder) {
  if (step.kind == Step::Kind::Jump) return;
  if (step.kind == Step::Kind::Check) return check(step.sizes[0], step.label);
  std::vector<int64_t> values;
  for (const Expr& size : step.sizes) values.push_back(fixedValue(size));
  if (step.kind == Step::Kind::Set) {
    for (size_t i = 0; i < values.size(); ++i) setSize(step.names[i], values[i]);
    return;
  }
  try {
    std::vector<Place> places = placesOf(step, recorder);
    if (step.kind == Step::Kind::Copy) {
      recorder.copy(places[0], places[1]);
    } else if (step.kind == Step::Kind::Read) {
      readSizesBack(step, places[0], recorder);
    } else {
      recordDispatch(step, std::move(places), values, recorder);
    }
  } catch (const Error& error) {
    throw error.within(quote(step.label));
  }
}

// Host memory is slow for a discrete GPU's kernels, which may read an input many times.
bool Execution::canUseInPlace(const Place& place) const {
  const DeviceBuffer& buffer = *place.buffer;
  const bool isReachable = usesAddresses_
                               ? buffer.address != 0 && place.offset + place.bytes + readSlack <= buffer.bytes
                               : buffer.canBind;
  return isReachable && (!buffer.isOnHost || module_.device().info().sharesHostMemory) &&
         place.offset % bufferAlignment == 0;
}

void Execution::placePorts(const Run& run, Recorder& recorder) {
  std::vector<Place> taken;
  for (size_t i = 0; i < run.inputs.size(); ++i) {
    const Port& port = plan_.inputs[i];
    const Place& input = run.inputs[i].buffer ? run.inputs[i] : module_.weight(*port.defaultWeight);
    assumptions_.add(plan_.tensorBytes[port.tensor], {0, input.bytes});
    if (!writtenTensors_.contains(port.tensor) && canUseInPlace(input) && memory_.lend(port.tensor, input)) {
      taken.push_back(input);
    } else {
      recorder.copy(input, memory_.toWrite(port.tensor, 0, input.bytes, recorder));
    }
  }
  for (size_t i = 0; i < run.outputs.size(); ++i) {
    const Place& output = run.outputs[i];
    const int64_t tensor = plan_.outputs[i].tensor;
    if (!output.buffer || !canUseInPlace(output) ||
        std::ranges::count(plan_.inputs, tensor, &Port::tensor) > 0)
      continue;
    const bool isShared =
        std::ranges::any_of(taken, [&](const Place& other) { return other.overlaps(output); });
    if (!isShared && memory_.lend(tensor, output)) taken.push_back(output);
  }
}

void Execution::record(const Run& run, Recorder& recorder) {
  sizes_ = run.sizes;
  namedValues_.clear();
  tables_.clear();
  changingTables_.clear();
  assumptions_.reset(run.sizes, run.laterSizes);
  for (const auto& [nonNegative, message] : plan_.requirements) check(nonNegative, message);
  memory_.plan(run.sizes, run.laterSizes, recorder);
  sizes_.insert(persistentSizes_.begin(), persistentSizes_.end());
  if (!persistentSizes_.empty()) recorder.forbidReplay();
  try {
    states_.start(recorder);
    placePorts(run, recorder);
    for (int64_t index = 0; index < std::ssize(plan_.steps);) {
      if (run.isCancelled && *run.isCancelled) throw Error(ErrorKind::Cancelled, "the run was cancelled");
      const Step& step = plan_.steps[index];
      if (run.aroundStep) {
        run.aroundStep(index, [&] { recordStep(step, recorder); });
      } else {
        recordStep(step, recorder);
      }
      memory_.finishStep(index);
      index = step.kind == Step::Kind::Jump && fixedValue(step.sizes[0]) != 0 ? step.target : index + 1;
      recorder.flushIfLong(run.isCancelled != nullptr);
    }
    for (const State& state : plan_.states)
      memory_.reserveState(state.tensor, roomFor(product(state.nextShape) * byteSize(state.type)), recorder);
    for (const Port& output : plan_.outputs) {
      for (const Expr& size : joined(output.shape, {output.rank.value_or(0)})) fixedValue(size);
    }
  } catch (...) {
    states_.reset();  // it may be half written, or half moved to a larger block
    throw;
  }
}

std::vector<int64_t> Execution::outputShape(size_t index) const {
  std::vector<int64_t> shape = paddedShape(index);
  if (const std::optional<Expr>& rank = plan_.outputs[index].rank)
    shape.erase(shape.begin(), shape.end() - std::clamp<int64_t>(valueOf(*rank), 0, std::ssize(shape)));
  return shape;
}

Place Execution::output(size_t index) {
  const Port& port = plan_.outputs[index];
  return memory_.toRead(port.tensor, 0, countBytes(port.type, outputShape(index)));
}

bool Execution::adaptTo(const SizeValues& sizes) {
  NamedValues known;
  if (!assumptions_.holdFor(sizes, known)) return false;
  for (const auto& [name, value] : sizes) sizes_[name] = value;
  namedValues_ = std::move(known);
  for (const auto& [table, place] : changingTables_) fillTable(*table, place);
  return true;
}

void Execution::advanceState() {
  for (auto& [name, value] : persistentSizes_) value = sizes_.at(name);
  states_.advance([&](const Expr& size) { return valueOf(size); });
}

}  // namespace kiln::runtime
