#include "lib/runtime/execution.h"

#include <algorithm>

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
}

std::vector<Place> Execution::placesOf(const Step& step, Recorder& recorder) {
  std::vector<Place> places;
  for (const auto* ranges : {&step.reads, &step.writes}) {
    for (const BufferRange& range : *ranges) {
      const int64_t offset = valueOf(range.offset);
      const int64_t bytes = valueOf(range.bytes);
      if (range.isWeight) {
        const Place& whole = module_.weight(range.index);
        if (offset < 0 || bytes < 0 || bytes > whole.bytes - offset)
          throw InputError("it reaches outside a weight");
        places.push_back(whole.part(offset, bytes));
      } else {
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

void Execution::recordStep(const Step& step, Recorder& recorder) {
  if (step.kind == Step::Kind::Jump) return;
  const std::vector<int64_t> values = valuesOf(step.sizes);
  if (step.kind == Step::Kind::Check) {
    if (values[0] < 0) throw unmetRequirement(plan_, step.sizes[0], step.label, sizes_);
    return;
  }
  if (step.kind == Step::Kind::Set) {
    for (size_t i = 0; i < values.size(); ++i) setSize(step.names[i], values[i]);
    return;
  }
  try {
    const std::vector<Place> places = placesOf(step, recorder);
    if (step.kind == Step::Kind::Copy) {
      recorder.copy(places[0], places[1]);
    } else if (step.kind == Step::Kind::Read) {
      readSizesBack(step, places[0], recorder);
    } else {
      recorder.dispatch(module_.pipeline(step.kernel), places, step.reads.size(), values, valuesOf(step.grid),
                        valueOf(step.operations));
    }
  } catch (const Error& error) {
    throw error.within(quote(step.label));
  }
}

void Execution::startState(Recorder& recorder) {
  // Commands that start or extend a state must not run twice.
  const auto grows = [](const State& state) { return state.shape != state.nextShape; };
  if (!persistentSizes_.empty() || std::ranges::any_of(plan_.states, grows)) recorder.forbidReplay();
  for (size_t i = 0; !stateSizes_ && i < plan_.states.size(); ++i) {
    const State& state = plan_.states[i];
    recorder.zero(memory_.toWrite(state.tensor, 0, countBytes(state.type, valuesOf(state.shape)), recorder));
    recorder.forbidReplay();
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
  NamedValues known;
  for (const auto& [nonNegative, message] : plan_.requirements) {
    if (evaluate(nonNegative, run.sizes, known) < 0)
      throw unmetRequirement(plan_, nonNegative, message, run.sizes);
  }
  memory_.plan(run.sizes, recorder);
  sizes_ = run.sizes;
  namedValues_ = std::move(known);
  sizes_.insert(persistentSizes_.begin(), persistentSizes_.end());
  try {
    startState(recorder);
    placePorts(run, recorder);
    for (int64_t index = 0; index < std::ssize(plan_.steps);) {
      const Step& step = plan_.steps[index];
      if (run.aroundStep) {
        run.aroundStep(index, [&] { recordStep(step, recorder); });
      } else {
        recordStep(step, recorder);
      }
      memory_.finishStep(index);
      index = step.kind == Step::Kind::Jump && valueOf(step.sizes[0]) != 0 ? step.target : index + 1;
      recorder.flushIfLong();
    }
  } catch (...) {
    resetState();  // it may be half written, or half moved to a larger block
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

SizeValues Execution::withStateSizes(SizeValues sizes) const {
  for (const State& state : plan_.states) {
    for (size_t axis = 0; axis < state.shape.size(); ++axis) {
      const Atom* size = state.shape[axis].asAtom();
      if (!size) continue;
      const bool grows = state.shape[axis] != state.nextShape[axis];
      if (!stateSizes_ && !grows) {
        if (sizes.contains(size->name)) continue;
        throw InputError("no input gives the state ", quote(state.name), " its size ", size->name,
                         "; pin it with --input_shape");
      }
      const int64_t held = stateSizes_ ? stateSizes_->at(size->name) : 0;
      if (sizes.emplace(size->name, held).first->second == held) continue;
      throw InputError("the inputs make ", size->name, ' ', sizes[size->name], ", but it is ", held,
                       " in the state ", quote(state.name), "; reset the state first");
    }
  }
  return sizes;
}

void Execution::advanceState() {
  for (auto& [name, value] : persistentSizes_) value = sizes_.at(name);
  stateSizes_.emplace();
  for (const State& state : plan_.states) {
    for (size_t axis = 0; axis < state.shape.size(); ++axis) {
      const Atom* size = state.shape[axis].asAtom();
      if (!size) continue;
      const int64_t next = valueOf(state.nextShape[axis]);
      const int64_t others = stateSizes_->emplace(size->name, next).first->second;
      if (next == others) continue;
      // Only an earlier release gave one size to states that grow differently.
      resetState();
      throw InputError("the state ", quote(state.name), " makes ", size->name, ' ', next,
                       ", and another makes it ", others, "; convert the model again");
    }
  }
}

}  // namespace kiln::runtime
