// Every state that grows starts empty. So states that share a size, and whose next sizes are one expression,
// stay equal. The caches of a decoder are such states, and fusing its attention needs them to share.
#include "lib/compiler/state_sizes.h"

#include <algorithm>

namespace kiln {
namespace {

struct Dimension {
  const Tensor* input;
  size_t axis;
  std::vector<Expr> next;  ///< This is its size in the next run, after each branch that may set it.
  bool isLone;             ///< No other dimension of its tensor changes.
};

/// Groups the dynamic dimensions of the inputs, by the name of their size. Those that do not grow come first.
std::map<std::string, std::vector<Dimension>> dimensionsOf(const Graph& graph,
                                                           const std::vector<StatePair>& states) {
  std::map<std::string, std::vector<Dimension>> byName;
  for (const Tensor* input : graph.inputs()) {
    const auto pair = std::ranges::find(states, input->name(), &StatePair::input);
    const Tensor* output = pair == states.end() ? nullptr : graph.findTensor(pair->output);
    const std::vector<Shape> shapes = output && output->rank() == input->rank()
                                          ? nextShapesOf(*input, *output)
                                          : std::vector<Shape>{input->shape()};
    for (size_t axis = 0; axis < input->rank(); ++axis) {
      const Expr& size = input->shape()[axis];
      if (size.isConstant()) continue;
      Dimension dimension{input, axis, {}, true};
      for (const Shape& shape : shapes) {
        dimension.next.push_back(shape[axis]);
        dimension.isLone = dimension.isLone && replaced(shape, axis, size) == input->shape();
      }
      const bool stays = dimension.next == Shape(shapes.size(), size);
      if (stays) dimension.next = {size};
      std::vector<Dimension>& list = byName[size.asAtom()->name];
      list.insert(stays ? list.begin() : list.end(), dimension);
    }
  }
  return byName;
}

/// Gives a new name to each set of dimensions that grows apart from the others of its name, and returns
/// whether there was one. Every input gets its whole shape, since renaming one would rename all others with
/// that name.
bool separateSizes(const Graph& graph, const std::vector<StatePair>& states, ImportOptions& options) {
  for (const Tensor* input : graph.inputs()) {
    if (options.pictures.contains(input->name())) continue;  // The model declares another shape for it.
    std::vector<ExtentChoice>& shape = options.inputShapes[input->name()] = {};
    for (const Expr& size : input->shape())
      shape.push_back(size.isConstant() ? ExtentChoice(size.constant()) : size.asAtom()->name);
  }
  const auto byName = dimensionsOf(graph, states);
  bool isChanged = false;
  for (const auto& [name, dimensions] : byName) {
    std::map<std::vector<Expr>, std::string> names{{dimensions[0].next, name}};
    for (const auto& [input, axis, next, isLone] : dimensions) {
      if (options.pictures.contains(input->name())) continue;
      // Only one dimension can grow, so another that becomes a constant always was one, as genai's head size
      // is.
      if (!isLone && next[0].isConstant() && next == Shape(next.size(), next[0])) {
        options.inputShapes[input->name()][axis] = next[0].constant();
        isChanged = true;
        continue;
      }
      std::string fresh = concat(input->name(), "_dim", axis);
      if (fresh.starts_with(lateMark)) fresh.insert(0, "size");
      while (byName.contains(fresh)) fresh += '_';
      options.inputShapes[input->name()][axis] = names.emplace(next, fresh).first->second;
    }
    isChanged = isChanged || names.size() > 1;
  }
  return isChanged;
}

}  // namespace

ImportedModel importWithStates(const ModelSource& source, ImportOptions options,
                               const std::vector<StatePair>& states) {
  if (!states.empty()) {
    options.variesRanks = false;  // A state has one rank, and sizes that are known in advance.
    options.bindsNames = true;    // A fresh state takes its batch from the inputs that share the name.
  }
  for (const StatePair& pair : states) options.stateInputs.push_back(pair.input);
  ImportedModel model = importModel(source, options);
  // Separating two states can show that others, which are computed from them, differ too.
  while (!states.empty() && separateSizes(model.ir->getMainGraph(), states, options))
    model = importModel(source, options);
  return model;
}

}  // namespace kiln
