#include "lib/runtime/states.h"

#include <algorithm>
#include <cstring>

#include "kiln/support/array.h"
#include "kiln/support/error.h"
#include "lib/runtime/memory/ndarray.h"
#include "lib/runtime/memory/transfer.h"

namespace kiln::runtime {
namespace {

Shape shapeInModel(const State& state) {
  Shape shape = state.shape;
  if (!shape.empty()) std::rotate(shape.begin(), shape.begin() + 1, shape.begin() + state.axis + 1);
  return shape;
}

/// Moves the axis of a tensor of `shape` to the front, or back from there.
std::string moveAxis(std::string_view data, const std::vector<int64_t>& shape, int64_t axis, bool toFront) {
  std::string moved(data);
  if (axis == 0 || data.empty()) return moved;
  const int64_t outer = countElements({shape.begin(), shape.begin() + axis});
  const int64_t rows = toFront ? outer : shape[axis];
  const int64_t columns = toFront ? shape[axis] : outer;
  const int64_t bytes = std::ssize(data) / (rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i)
    std::memcpy(&moved[(i % columns * rows + i / columns) * bytes], &data[i * bytes], bytes);
  return moved;
}

void runAndWait(const Device& device, const std::function<void(Recorder&)>& record) {
  Recorder recorder(device);
  recorder.submit([&] { record(recorder); });
  recorder.wait();
}

}  // namespace

States::States(const Device& device, const Plan& plan, TensorMemory& memory)
    : device_(device), plan_(plan), memory_(memory) {
  std::set<std::pair<Expr, Expr>> seen;
  for (const State& state : plan.states) {
    for (size_t axis = 0; axis < state.shape.size(); ++axis) {
      const Expr& next = state.nextShape[axis];
      if (const Atom* size = state.shape[axis].asAtom(); size && seen.emplace(state.shape[axis], next).second)
        dimensions_.push_back({size->name, next, state.shape[axis] != next, &state});
    }
  }
}

SizeValues States::withSizes(SizeValues sizes) const {
  for (const auto& [name, next, grows, state] : dimensions_) {
    if (!sizes_ && !grows) {
      if (sizes.contains(name)) continue;
      throw InputError("no input gives the state ", quote(state->name), " its size ", name,
                       "; pin it with --input_shape");
    }
    const int64_t held = sizes_ ? sizes_->at(name) : 0;
    if (sizes.emplace(name, held).first->second == held) continue;
    throw InputError("the inputs make ", name, ' ', sizes[name], ", but it is ", held, " in the state ",
                     quote(state->name), "; reset the state first");
  }
  return sizes;
}

void States::start(Recorder& recorder) {
  for (size_t i = 0; !sizes_ && i < plan_.states.size(); ++i) {
    // It takes a zeroed block again, which may be far smaller than the one that it had grown into.
    memory_.release(plan_.states[i].tensor);
    recorder.forbidReplay();
  }
}

void States::advance(const std::function<int64_t(const Expr&)>& valueOf) {
  sizes_.emplace();
  for (const Dimension& dimension : dimensions_) {
    const int64_t next = valueOf(dimension.next);
    const int64_t others = sizes_->emplace(dimension.size, next).first->second;
    if (next == others) continue;
    // Only an earlier release gave one size to states that grow differently.
    reset();
    throw InputError("the state ", quote(dimension.state->name), " makes ", dimension.size, ' ', next,
                     ", and another makes it ", others, "; convert the model again");
  }
}

kiln_tensor States::read(size_t index) {
  const State& state = itemAt(plan_.states, index);
  shapeRead_ = sizes_ ? evaluate(shapeInModel(state), *sizes_) : declaredShape(shapeInModel(state));
  dataRead_.assign(sizes_ ? countBytes(state.type, shapeRead_) : 0, '\0');
  download(device_, memory_.blockOf(state.tensor).part(0, std::ssize(dataRead_)), dataRead_.data());
  dataRead_ = moveAxis(dataRead_, shapeRead_, state.axis, false);
  return {state.name.c_str(), static_cast<int32_t>(state.type),    shapeRead_.size(),
          shapeRead_.data(),  sizes_ ? dataRead_.data() : nullptr, dataRead_.size()};
}

void States::write(std::span<const kiln_tensor> given) {
  Signature signature{FunctionKind::Model, plan_.name};
  for (const State& state : plan_.states)
    signature.parameters.push_back({state.name, state.type, shapeInModel(state)});
  SizeValues sizes;
  std::vector<std::string> stored;
  for (const std::optional<size_t>& source : arrangeByName(signature, given)) {
    const size_t index = stored.size();
    const kiln_tensor& tensor = given[*source];
    const std::vector<int64_t> shape = shapeFrom(tensor.rank, tensor.shape);
    signature.takeSizes(index, elementTypeOfCode(tensor.type), shape, sizes);
    checkData([&] { return signature.describe(index); }, tensor.data, tensor.bytes,
              countBytes(signature[index].type, shape));
    stored.push_back(moveAxis({static_cast<const char*>(tensor.data), tensor.bytes}, shape,
                              plan_.states[index].axis, true));
  }

  reset();
  std::vector<Place> places;
  std::vector<const char*> sources;
  runAndWait(device_, [&](Recorder& recorder) {
    start(recorder);
    for (size_t i = 0; i < stored.size(); ++i) {
      memory_.reserveState(plan_.states[i].tensor, std::ssize(stored[i]), recorder);
      places.push_back(memory_.blockOf(plan_.states[i].tensor).part(0, std::ssize(stored[i])));
      sources.push_back(stored[i].data());
    }
  });
  upload(device_, places, sources);
  sizes_ = std::move(sizes);
}

void States::truncate(int64_t length) {
  SizeValues sizes = sizes_.value_or(SizeValues());
  bool hasAny = false;
  for (const Dimension& dimension : dimensions_) {
    if (!dimension.grows || dimension.state->isKept) continue;
    const int64_t held = sizes_ ? sizes_->at(dimension.size) : 0;
    if (length < 0 || length > held) {
      throw UsageError("the state ", quote(dimension.state->name), " cannot be cut back to ", length,
                       "; give a length from 0 to ", held);
    }
    sizes[dimension.size] = length;
    hasAny = true;
  }
  if (!hasAny) throw UsageError("the model has no state that grows; convert it with --state");
  if (!sizes_) return;
  runAndWait(device_, [&](Recorder& recorder) {
    for (const State& state : plan_.states) {
      const int64_t kept = (countBytes(state.type, evaluate(state.shape, sizes)) + 3) / 4 * 4;
      const int64_t held = countBytes(state.type, evaluate(state.shape, *sizes_));
      if (kept < held) recorder.zero(memory_.blockOf(state.tensor).part(kept, held - kept));
    }
  });
  sizes_ = std::move(sizes);
}

}  // namespace kiln::runtime
