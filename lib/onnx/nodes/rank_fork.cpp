#include "lib/onnx/nodes/rank_fork.h"

#include <algorithm>
#include <utility>

#include "kiln/ir/ir.h"

namespace kiln {
namespace {

/// Each choice doubles the number of variants. Any further dimension is required not to be 1.
constexpr size_t mostChoices = 3;

bool isUnit(const Expr& size, const Scope& scope) { return std::ranges::count(scope.unitSizes, size) > 0; }

}  // namespace

bool squeezesAll(const onnx::NodeProto& node, const Scope& scope) {
  if (node.op_type() != "Squeeze" || !isStandardDomain(node.domain()) || node.input_size() == 0) return false;
  if (node.input_size() == 1 || node.input(1).empty())
    return node.attribute_size() == 0 || node.attribute(0).ints_size() == 0;
  const auto axes = scope.values.find(node.input(1));
  return axes != scope.values.end() && axes->second.tensor && product(axes->second.tensor->shape()) == 0;
}

Tensor* withoutUnitSizes(Tensor* tensor, const Scope& scope) {
  Integers axes = allAxes(tensor->rank());
  std::erase_if(axes, [&](int64_t axis) { return !isUnit(tensor->shape()[axis], scope); });
  return axes.empty() ? tensor : GraphBuilder(*scope.graph, "").add("Squeeze", {tensor, axes});
}

RankFork::RankFork(NodeImporter& importer, Scope& scope, const std::vector<const onnx::NodeProto*>& nodes,
                   const Strings& results, bool dropsDimensions)
    : importer_(importer), scope_(scope), dropsDimensions_(dropsDimensions) {
  const auto mayFork = [](const auto* node) {
    return node->op_type() == "Squeeze" || node->op_type() == "If";
  };
  if (std::ranges::none_of(nodes, mayFork)) return;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : usedNames(*nodes[i])) lastUses_[name] = i;
  }
  for (const std::string& name : results) lastUses_[name] = nodes.size();
}

bool RankFork::canAssume(const onnx::NodeProto& node) const {
  return node.op_type() == "If" && node.input_size() > 0 && !heldNames_.contains(node.input(0)) &&
         choiceCount() < mostChoices;
}

void RankFork::import(const onnx::NodeProto& node) {
  ++position_;
  const size_t knownDimensions = dimensions_.size();
  const auto isHeld = [&](const std::string& name) {
    return heldNames_.contains(name) ||
           (node.op_type() == "If" && std::ranges::count(conditions_, name, &Condition::name) > 0);
  };
  try {
    if (!findDimensions(node) && (held_.empty() || std::ranges::none_of(usedNames(node), isHeld)))
      return importer_.importInto(node, scope_, canAssume(node));
    if (dimensions_.size() > knownDimensions) restart();
    addToVariants(node, canAssume(node));
  } catch (const RanksDiffer&) {
    conditions_.push_back({node.input(0), scope_.values.at(node.input(0)).tensor});
    restart();
    addToVariants(node);
  }
  held_.push_back(node);
  heldNames_.insert(node.output().begin(), node.output().end());
  if (variants_.size() < 2 ||
      std::ranges::all_of(liveNames(), [&](const std::string& name) { return ranksAgree(name); }))
    close();
}

void RankFork::finish() {
  if (held_.empty()) return;
  // Only the model's own outputs can have a rank that varies.
  const auto canBeResult = [&](const std::string& name) {
    return ranksAgree(name) || (scope_.depth == 0 && variants_.back().values.at(name).tensor);
  };
  if (!std::ranges::all_of(liveNames(), canBeResult)) variants_.erase(variants_.begin(), variants_.end() - 1);
  close();
}

/// Returns whether the node is a Squeeze that may drop one of the dimensions.
bool RankFork::findDimensions(const onnx::NodeProto& node) {
  if (!dropsDimensions_ || !squeezesAll(node, scope_)) return false;
  const bool isHeld = heldNames_.contains(node.input(0));
  const auto& values = (isHeld ? variants_.back() : scope_).values;
  Tensor* input = values.contains(node.input(0)) ? values.at(node.input(0)).tensor : nullptr;
  if (!input) return false;
  const auto isKnown = [&](const Expr& size) {
    return std::ranges::count(dimensions_, size, &Dimension::size) > 0;
  };
  Tensors sources = isHeld ? scope_.graph->inputs() : Tensors{input};
  if (isHeld) sources.insert(sources.end(), captured_.begin(), captured_.end());
  for (const Expr& size : input->shape()) {
    if (size.isConstant() || provablyLess(1, size)) continue;
    for (Tensor* source : sources) {
      const auto found = std::ranges::find(source->shape(), size);
      if (found != source->shape().end() && !isKnown(size) && choiceCount() < mostChoices)
        dimensions_.push_back({size, source, found - source->shape().begin()});
    }
  }
  return std::ranges::any_of(input->shape(), isKnown);
}

void RankFork::restart() {
  Ir& ir = scope_.graph->getIr();
  captured_.clear();
  variants_.clear();
  for (size_t choice = size_t{1} << choiceCount(); choice-- > 0;) {
    Scope& variant =
        variants_.emplace_back(Scope{&ir.addGraph("variant"), scope_.opset, {}, false, scope_.depth + 1});
    for (size_t i = 0; i < dimensions_.size(); ++i) {
      if ((choice >> i & 1U) != 0) variant.unitSizes.push_back(dimensions_[i].size);
    }
    for (size_t i = 0; i < conditions_.size(); ++i)
      variant.assumptions[conditions_[i].name] = (choice >> (dimensions_.size() + i) & 1U) != 0;
  }
  for (const Dimension& dimension : dimensions_) captureIn(variants_[0], dimension.source);
  for (const Condition& condition : conditions_) captureIn(variants_[0], condition.source);
  for (const onnx::NodeProto& node : held_) addToVariants(node);
}

Tensor* RankFork::captureIn(Scope& variant, Tensor* tensor) {
  if (tensor->facts().value) return variant.graph->addWeight(*tensor->facts().value);
  const auto index = std::ranges::find(captured_, tensor) - captured_.begin();
  if (index == std::ssize(captured_)) {
    captured_.push_back(tensor);
    for (const Scope& each : variants_) each.graph->addParameter("", *tensor);
  }
  return variant.graph->inputs()[index];
}

/// A variant in which the node is invalid is dropped. Its sizes are then an error when the model runs.
void RankFork::addToVariants(const onnx::NodeProto& node, bool mayFork) {
  for (const std::string& name : usedNames(node)) {
    for (Scope& variant : variants_) {
      if (variant.values.contains(name) || !scope_.values.contains(name)) continue;
      variant.values[name] =
          scope_.values.at(name).mapped([&](Tensor* tensor) { return captureIn(variant, tensor); });
    }
  }
  for (auto variant = variants_.begin(); variant != variants_.end();)
    variant = importer_.tryToImport(node, *variant, mayFork) ? variant + 1 : variants_.erase(variant);
}

/// Lists the results of the held-back nodes that are read later.
Strings RankFork::liveNames() const {
  Strings names;
  for (const std::string& name : heldNames_) {
    if (lastUses_.contains(name) && lastUses_.at(name) >= position_) names.push_back(name);
  }
  return names;
}

bool RankFork::ranksAgree(const std::string& name) const {
  const Tensor* last = variants_.back().values.at(name).tensor;
  return last && std::ranges::all_of(variants_, [&](const Scope& variant) {
           return variant.values.at(name).tensor->rank() == last->rank();
         });
}

void RankFork::close() {
  if (variants_.size() < 2) {
    // With no variant left, this notes what is wrong with the nodes.
    Scope only = variants_.empty() ? Scope() : variants_[0];
    const auto swapChoices = [&] {
      std::swap(scope_.unitSizes, only.unitSizes);
      std::swap(scope_.assumptions, only.assumptions);
    };
    if (variants_.empty()) {
      for (const Condition& condition : conditions_) only.assumptions[condition.name] = true;
    }
    swapChoices();
    for (const onnx::NodeProto& node : held_) importer_.importInto(node, scope_);
    swapChoices();
  } else if (const Strings names = liveNames(); !names.empty()) {
    addBranches(names);
  }
  held_.clear();
  heldNames_.clear();
  dimensions_.clear();
  conditions_.clear();
}

void RankFork::addBranches(const Strings& names) {
  Graph& graph = *scope_.graph;
  const Tensors results = chooseFrom(0, names, graph, captured_);
  size_t nextShape = names.size();
  for (size_t i = 0; i < names.size(); ++i) {
    Tensor* result = results[i];
    if (!ranksAgree(names[i])) result = graph.add("RestoreRank", {result, results[nextShape++]});
    if (scope_.keepsNames) graph.rename(result, names[i]);
    scope_.values[names[i]] = {result};
  }
}

Tensor* RankFork::argumentFor(Tensor* source, const Tensors& arguments) const {
  return arguments[std::ranges::find(captured_, source) - captured_.begin()];
}

Tensor* RankFork::valueOf(const Dimension& dimension, GraphBuilder& builder, const Tensors& arguments) const {
  return builder.add(
      "Gather", {builder.add("Shape", {argumentFor(dimension.source, arguments)}), Integers{dimension.axis}});
}

Tensor* RankFork::isChosen(const Scope& variant, GraphBuilder& builder, const Tensors& arguments) const {
  Tensor* all = nullptr;
  const auto include = [&](Tensor* truth, bool wanted) {
    Tensor* fits = wanted ? truth : builder.add("Not", {truth});
    all = all ? builder.add("And", {all, fits}) : fits;
  };
  for (const Dimension& dimension : dimensions_)
    include(builder.add("Equal", {valueOf(dimension, builder, arguments), 1.0}),
            isUnit(dimension.size, variant));
  for (const auto& [name, source] : conditions_)
    include(asScalar(builder, argumentFor(source, arguments)), variant.assumptions.at(name));
  return all;
}

/// Builds a chain of Ifs that chooses among the variants from `first` on.
Tensors RankFork::chooseFrom(size_t first, const Strings& names, Graph& graph, const Tensors& arguments) {
  const Scope& variant = variants_[first];
  if (first + 1 == variants_.size()) return resultsOf(variant, names, graph, arguments);
  GraphBuilder builder(graph, "");
  OpSpec spec{"If", {isChosen(variant, builder, arguments)}, {{"captured", std::ssize(arguments)}}};
  spec.inputs.insert(spec.inputs.end(), arguments.begin(), arguments.end());
  for (const std::string side : {"then_branch", "else_branch"}) {
    Graph& branch = graph.getIr().addGraph(graph.getIr().uniqueName(side));
    for (const Tensor* argument : arguments) branch.addParameter("", *argument);
    branch.setOutputs(side == "then_branch" ? resultsOf(variant, names, branch, branch.inputs())
                                            : chooseFrom(first + 1, names, branch, branch.inputs()));
    spec.attributes[side] = &branch;
    spec.outputNames.resize(branch.outputs().size());
  }
  return graph.addOp(std::move(spec))->outputs();
}

/// Returns the named values, unsqueezed to their highest rank, and then the true shapes of those that vary.
Tensors RankFork::resultsOf(const Scope& variant, const Strings& names, Graph& graph,
                            const Tensors& arguments) const {
  for (const std::string& name : names) variant.graph->addOutput(variant.values.at(name).tensor);
  Tensors results = inlineGraph(*variant.graph, graph, arguments);
  GraphBuilder builder(graph, "");
  for (size_t i = 0; i < names.size(); ++i) {
    if (!ranksAgree(names[i])) results.push_back(builder.add("Shape", {results[i]}));
    const auto rankIn = [&](const Scope& each) { return each.values.at(names[i]).tensor->rank(); };
    const size_t rank = rankIn(*std::ranges::max_element(variants_, {}, rankIn));
    if (rankIn(variant) < rank)
      results[i] = builder.add("Unsqueeze", {results[i], allAxes(rank - rankIn(variant))});

    // A 1 that stands for a dynamic dimension gets its symbol back, so that the If's result keeps it.
    const Shape& usual = variants_.back().values.at(names[i]).tensor->shape();
    for (size_t axis = 0; usual.size() == rank && axis < rank; ++axis) {
      if (results[i]->shape()[axis] != 1 || !isUnit(usual[axis], variant)) continue;
      Tensor* size =
          valueOf(*std::ranges::find(dimensions_, usual[axis], &Dimension::size), builder, arguments);
      if (axis + 1 < rank) size = builder.add("Concat", {size, Integers(rank - axis - 1, 1)}, {{"axis", 0}});
      results[i] = builder.add("Expand", {results[i], size});
    }
  }
  return results;
}

}  // namespace kiln
