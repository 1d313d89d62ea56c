#include "lib/runtime/launch/binder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kiln/support/array.h"
#include "kiln/support/error.h"

namespace kiln::runtime {
namespace {

int64_t sizeValue(const Signature& signature, size_t position, const Value& value) {
  const int64_t size = loadScalar(value.type, value.data.data(), 0).integer();
  if (size < 0 || size > Expr::largestSize) {
    throw InputError(signature.describe(position), " is ", size, ", but it is a count, from 0 to ",
                     Expr::largestSize);
  }
  return size;
}

}  // namespace

Binder::Binder(const Device& device, Recorder& recorder)
    : device_(device),
      recorder_(recorder),
      hostScratch_(device, Memory::Host),
      deviceScratch_(device, Memory::Device) {}

void Binder::reset() {
  hostScratch_.reset();
  deviceScratch_.reset();
  locals_.clear();
  open_.clear();
  writes_.clear();
  affectingCommands_.clear();
  std::erase_if(models_, [](const auto& entry) { return entry.second.module.expired(); });
}

void Binder::writeValues() const {
  for (const auto& [value, from, to] : writes_) std::memcpy(to.host(), value->data.data() + from, to.bytes);
}

void Binder::resetStates() {
  for (const auto& [plan, model] : models_) model.execution->states().reset();
}

SizeValues Binder::sizesOf(const Function& function, const Arguments& arguments) {
  const Signature& signature = function.signature;
  SizeValues sizes;
  for (size_t position = 0; position < signature.size(); ++position) {
    if (arguments[position] && signature[position].isSize)
      sizes[signature[position].name] = sizeValue(signature, position, *arguments[position]);
  }
  for (size_t position = 0; position < signature.parameters.size(); ++position) {
    const Parameter& parameter = signature[position];
    if (!arguments[position] && !parameter.isOptional)
      throw UsageError(signature.describe(position), " was not given");
    signature.takeSizes(
        position, parameter.type,
        arguments[position] ? arguments[position]->shape : function.plan->inputs[position].defaultShape,
        sizes);
  }
  return sizes;
}

Binder::Action Binder::bind(const Function& function, const Arguments& arguments, const SizeValues& sizes,
                            std::vector<Result>* results) {
  const Action action = within(function, [&] {
    for (size_t position = 0; position < arguments.size(); ++position) {
      if (function.signature[position].isSize) affectingCommands_.insert(arguments[position]);
    }
    if (results) results->assign(function.signature.results.size(), {});
    return function.kernel ? bindKernel(function, arguments, sizes, results)
           : function.plan ? bindModel(function, arguments, sizes, results)
                           : bindGraph(function, arguments, sizes, results);
  });
  return [&function, action] { within(function, action); };
}

void Binder::deliver(const Signature& signature, size_t position, const Value& source, const Value* ndarray,
                     Result* result) {
  if (open_.contains(ndarray)) {
    *open_.at(ndarray) = {source.type, source.shape, "", deviceScratch_.take(source.place.bytes), &device_};
  } else if (ndarray && ndarray->shape != source.shape) {
    throw InputError(signature.describe(position), " has the shape ", ndarray->shape, ", but the ",
                     signature.kind, " gives ", source.shape);
  }
  if (ndarray && ndarray->place != source.place) recorder_.copy(source.place, ndarray->place);
  if (!ndarray && result) recorder_.copy(source.place, result->place = hostScratch_.take(source.place.bytes));
}

Place Binder::argumentBlock(const Kernel& kernel, const Arguments& arguments, const SizeValues& sizes) {
  const Place block = hostScratch_.take(kernel.argumentBytes);
  std::memset(block.host(), 0, block.bytes);  // a bool fills only one byte of its word
  for (const auto& [offset, size] : kernel.sizes) {
    const int64_t value = evaluate(size, sizes);
    if (!std::in_range<int32_t>(value))
      throw InputError(size, " is ", value, ", which does not fit in 32 bits; use smaller arguments");
    storeScalar(ElementType::Int32, block.host() + offset, 0, Scalar::ofInteger(value));
  }
  for (size_t position = 0; position < kernel.signature.parameters.size(); ++position) {
    const Parameter& parameter = kernel.signature[position];
    if (parameter.passing != Passing::Value) continue;
    const int64_t width = byteSize(parameter.type);
    for (int64_t i = 0; i < std::ssize(parameter.offsets); ++i)
      writes_.push_back({arguments[position], i * width, block.part(parameter.offsets[i], width)});
  }
  return block;
}

Binder::Action Binder::bindKernel(const Function& function, const Arguments& arguments,
                                  const SizeValues& sizes, std::vector<Result>* results) {
  const Kernel& kernel = *function.kernel;
  const Signature& signature = function.signature;
  const Place block = argumentBlock(kernel, arguments, sizes);
  const Place returned = deviceScratch_.take(kernel.resultBytes);
  const auto placeOf = [&](const TaskBuffer& buffer) {
    switch (buffer.kind) {
      case TaskBuffer::Kind::Arguments: return block;
      case TaskBuffer::Kind::Results: return returned;
      case TaskBuffer::Kind::Parameter: return arguments[buffer.index]->place;
      default: return function.module->storage(buffer.index);
    }
  };
  std::vector<Action> actions;
  if (returned.bytes > 0) actions.emplace_back([this, returned] { recorder_.zero(returned); });
  for (const Task& task : kernel.tasks) {
    const Pipeline& pipeline = function.module->pipeline(task.code);
    std::vector<Place> places;
    for (const auto* buffers : {&task.reads, &task.writes}) {
      for (const TaskBuffer& buffer : *buffers) places.push_back(placeOf(buffer));
    }
    // Push constants are part of the commands, so a new value needs a new recording.
    if (pipeline.sizeCount > 0) affectingCommands_.insert(arguments.begin(), arguments.end());
    actions.emplace_back([this, &pipeline, &task, places, block,
                          grid = evaluate({task.grid.begin(), task.grid.end()}, sizes)] {
      std::vector<int64_t> constants(pipeline.sizeCount);
      for (int64_t i = 0; i < pipeline.sizeCount; ++i)
        constants[i] = loadScalar(ElementType::Int32, block.host(), i).integer();
      recorder_.dispatch(pipeline, places, task.reads.size(), constants, grid);
    });
  }
  for (size_t i = 0; i < signature.results.size(); ++i) {
    const Parameter& declared = signature.results[i];
    const Value* ndarray = arguments[signature.parameters.size() + i];
    const std::vector<int64_t> shape = evaluate(declared.shape);
    if (results) (*results)[i].shape = shape;
    if (!ndarray && !results) continue;
    const Place to = ndarray ? ndarray->place
                             : ((*results)[i].place = hostScratch_.take(countBytes(declared.type, shape)));
    actions.emplace_back([this, &declared, returned, to] {
      const int64_t width = byteSize(declared.type);
      for (int64_t k = 0; k < std::ssize(declared.offsets); ++k)
        recorder_.copy(returned.part(declared.offsets[k], width), to.part(k * width, width));
    });
  }
  return [this, actions = std::move(actions)] {
    for (const Action& action : actions) action();
    recorder_.flushIfLong();
  };
}

Execution& Binder::executionOf(const Function& model) {
  if (!models_.contains(model.plan))
    models_[model.plan] = {model.module, std::make_unique<Execution>(*model.module, *model.plan)};
  return *models_.at(model.plan).execution;
}

Binder::Action Binder::bindModel(const Function& function, const Arguments& arguments,
                                 const SizeValues& sizes, std::vector<Result>* results) {
  const size_t inputCount = function.signature.parameters.size();
  Execution::Run run;
  for (size_t position = 0; position < arguments.size(); ++position) {
    const Value* value = arguments[position];
    Place place = value && (position < inputCount || !open_.contains(value)) ? value->place : Place();
    if (value && !value->isOnDevice()) {
      place = hostScratch_.take(std::ssize(value->data));
      writes_.push_back({value, 0, place});
    }
    (position < inputCount ? run.inputs : run.outputs).push_back(place);
  }
  return [this, &function, &execution = executionOf(function), arguments, sizes, results, inputCount,
          run]() mutable {
    run.sizes = execution.states().withSizes(sizes);
    // A stream replays without looking at the sizes of states.
    if (std::ranges::any_of(function.plan->states, &State::grows)) recorder_.forbidReplay();
    execution.record(run, recorder_);
    execution.advanceState();
    for (size_t i = 0; i < run.outputs.size(); ++i) {
      if (results) (*results)[i].shape = execution.outputShape(i);
      deliver(function.signature, inputCount + i,
              {function.signature.results[i].type, execution.paddedShape(i), "", execution.output(i)},
              arguments[inputCount + i], results ? &(*results)[i] : nullptr);
    }
  };
}

Binder::Action Binder::bindGraph(const Function& graph, const Arguments& arguments, const SizeValues& sizes,
                                 std::vector<Result>* results) {
  const Signature& signature = graph.signature;
  Variables variables;
  std::vector<std::pair<Value*, Value>> fresh;  // Each local, and what it is at the start of a call.
  const auto addLocal = [&](const Parameter& local) {
    std::vector<int64_t> shape;
    for (const Expr& dimension : local.shape)
      shape.push_back(mentionsLateSize(dimension) ? 0 : evaluate(dimension, sizes));
    Value& value = locals_.emplace_back(
        Value{local.type, shape, "", deviceScratch_.take(countBytes(local.type, shape)), &device_});
    variables[local.name] = &value;
    fresh.emplace_back(&value, value);
    if (local.isOpen()) open_[&value] = &value;
  };
  for (size_t i = 0; i < signature.parameters.size(); ++i) variables[signature[i].name] = arguments[i];
  for (size_t i = 0; i < signature.results.size(); ++i) {
    addLocal(signature.results[i]);
    SizeValues known = sizes;
    const Value* ndarray = arguments[signature.parameters.size() + i];
    if (ndarray && !open_.contains(ndarray))
      signature.takeSizes(signature.parameters.size() + i, ndarray->type, ndarray->shape, known);
  }
  for (const Parameter& local : graph.locals) addLocal(local);

  return [this, &signature, arguments, results, fresh, body = bindCalls(graph.calls, variables, sizes)] {
    for (const auto& [value, start] : fresh) recorder_.zero((*value = start).place);
    body();
    for (size_t i = 0; i < signature.results.size(); ++i) {
      const size_t position = signature.parameters.size() + i;
      if (results) (*results)[i].shape = fresh[i].first->shape;
      deliver(signature, position, *fresh[i].first, arguments[position], results ? &(*results)[i] : nullptr);
    }
  };
}

// A launch's own arguments were checked when it was queued. Those of a graph's calls are known only now.
Binder::Action Binder::bindCallee(const Function& callee, const Arguments& arguments) {
  const SizeValues sizes = within(callee, [&] {
    for (size_t position = 0; position < arguments.size(); ++position) {
      const bool takesAnyShape = position >= callee.signature.parameters.size() && !callee.kernel &&
                                 open_.contains(arguments[position]);
      if (arguments[position] && !takesAnyShape) arguments[position]->checkAs(callee.signature, position);
    }
    return sizesOf(callee, arguments);
  });
  return bind(callee, arguments, sizes, nullptr);
}

Binder::Action Binder::bindCalls(const Calls& calls, const Variables& variables, const SizeValues& sizes) {
  std::vector<std::pair<int64_t, Action>> steps;
  for (const auto& pointer : calls) {
    const Call& call = *pointer;
    Arguments arguments;
    for (const auto& [value, variable] : call.operands) {
      if (variable && !variables.contains(*variable))
        throw InputError("it has no variable ", quote(*variable));
      arguments.push_back(variable ? variables.at(*variable) : value ? &*value : nullptr);
    }
    // The shape of an open variable is known only once the calls before this one have been recorded.
    const auto bindLate = [this, &call, arguments] {
      const Action action = bindCallee(*call.callee, arguments);
      writeValues();
      action();
    };
    const bool isLate =
        std::ranges::any_of(arguments, [&](const Value* value) { return open_.contains(value); });
    steps.emplace_back(evaluate(call.repeat, sizes), !call.callee ? bindCalls(call.body, variables, sizes)
                                                     : isLate     ? bindLate
                                                                  : bindCallee(*call.callee, arguments));
  }
  return [steps = std::move(steps)] {
    for (const auto& [repeat, action] : steps) {
      for (int64_t i = 0; i < repeat; ++i) action();
    }
  };
}

}  // namespace kiln::runtime
