// Operators are put in an order that depends only on the graph's structure, so that repeated layers become
// repeated runs. Equal runs are found by lengthening all windows together, one operator at a time.
#include <algorithm>
#include <ranges>
#include <utility>

#include "lib/ops/properties.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

constexpr size_t longestRun = 512;

/// Whether the input is a constant that the subgraph needs for its shapes. Other weights become arguments.
bool isBaked(const Op& op, size_t index) {
  const Tensor* input = op.input(index);
  const auto& value = input->facts().value;
  return value && (op.needsValueOf(index) || (value->size() <= 64 && !isReal(value->type())));
}

std::string kindOf(const Op& op) {
  std::string text = signatureOf(op);
  for (size_t i = 0; i < op.inputs().size(); ++i) {
    const Tensor* input = op.input(i);
    text +=
        input ? concat('|', input->type(), input->shape(), input->facts().symbolic().value_or(Shape())) : "|";
    if (input && isBaked(op, i)) text += input->facts().value->bytes().view();
  }
  return text;
}

double worthOf(const Op& op) { return hasProperty(op, ops::Expensive) ? 1000 : 0.1; }

/// Orders the operators depth first from the outputs. A tensor that several layers share, such as a mask,
/// would land inside the first layer, so it is moved to just after the last operator that it depends on.
std::vector<Op*> canonicalOrder(const Graph& graph) {
  std::vector<Op*> order;
  std::unordered_set<const Op*> seen;
  std::vector<std::pair<Op*, size_t>> path;
  const auto enter = [&](const Tensor* tensor) {
    if (tensor && tensor->producer() && seen.insert(tensor->producer()).second)
      path.emplace_back(tensor->producer(), 0);
  };
  const auto visit = [&](const Tensor* root) {
    for (enter(root); !path.empty();) {
      auto& [op, next] = path.back();
      if (next < op->inputs().size()) {
        enter(op->input(next++));
      } else {
        order.push_back(op);
        path.pop_back();
      }
    }
  };
  std::unordered_map<const Op*, int64_t> depths{{nullptr, 0}};
  Tensors shared;
  for (const Op* op : graph.ops()) {
    int64_t depth = 0;
    for (const Tensor* input : op->inputs())
      depth = std::max(depth, depths[input ? input->producer() : nullptr] + 1);
    depths[op] = depth;
    std::map<std::string, int> users;
    const auto isRepeat = [&](const Op* user) {
      return std::ranges::count(user->inputs(), op->output()) == 1 && ++users[kindOf(*user)] > 1;
    };
    if (op->output()->consumers().size() > 1 && std::ranges::any_of(op->output()->consumers(), isRepeat))
      shared.push_back(op->output());
  }
  std::ranges::stable_sort(shared, {}, [&](const Tensor* tensor) { return depths[tensor->producer()]; });
  for (const Tensor* tensor : shared) visit(tensor);
  for (const Tensor* output : graph.outputs()) visit(output);
  return order;
}

struct Repeat {
  std::vector<size_t> starts;
  size_t length = 0;
  double saving = 0;
};

class Outliner {
 public:
  explicit Outliner(Graph& graph) : graph_(graph), ops_(canonicalOrder(graph)) {
    std::map<std::string, int64_t> kinds;
    for (const Op* op : ops_) {
      const bool movable = op->bodies().empty() && !op->isRandom() && !op->makesSizes();
      places_[op] = kinds_.size();
      kinds_.push_back(movable ? kinds.emplace(kindOf(*op), kinds.size()).first->second : -1);
    }
  }

  Repeat findBest(double threshold) const {
    Repeat best;
    std::vector<std::pair<std::vector<size_t>, double>> groups(1);
    for (size_t start = 0; start < ops_.size(); ++start) groups[0].first.push_back(start);
    for (size_t length = 1; !groups.empty() && length <= longestRun; ++length) {
      for (const auto& [group, shorterWorth] : std::exchange(groups, {})) {
        for (const auto& starts : lengthen(group, length) | std::views::values) {
          std::vector<size_t> apart;
          for (const size_t start : starts) {
            if (apart.empty() || start >= apart.back() + length) apart.push_back(start);
          }
          if (apart.size() < 2) continue;
          const double worth = shorterWorth + worthOf(*ops_[starts[0] + length - 1]);
          groups.emplace_back(starts, worth);
          const double saving = static_cast<double>(apart.size() - 1) * worth;
          if (worth >= threshold && saving > best.saving) best = {apart, length, saving};
        }
      }
    }
    return best;
  }

  void outline(const Repeat& repeat) {
    Graph& body = graph_.getIr().addGraph(graph_.getIr().uniqueName("call_subgraph"));
    const std::vector<Slot> arguments = fillBody(body, repeat);
    std::vector<Slot> results;
    for (size_t offset = 0; offset < repeat.length; ++offset) {
      for (size_t i = 0; i < ops_[repeat.starts[0] + offset]->outputs().size(); ++i) {
        if (!escapes(repeat, {offset, i})) continue;
        results.emplace_back(offset, i);
        body.addOutput(copies_.at(ops_[repeat.starts[0] + offset]->output(i)));
      }
    }
    for (const size_t start : repeat.starts) {
      OpSpec spec{"Call", {}, {{"body", &body}}, Strings(results.size())};
      for (const auto& [offset, index] : arguments) spec.inputs.push_back(ops_[start + offset]->input(index));
      const Op* call = graph_.addOp(std::move(spec));
      for (size_t i = 0; i < results.size(); ++i)
        graph_.replaceUses(ops_[start + results[i].first]->output(results[i].second), call->output(i));
      for (size_t offset = 0; offset < repeat.length; ++offset) graph_.eraseOp(ops_[start + offset]);
    }
  }

 private:
  /// An operator's offset in a run, and one of its inputs or outputs.
  using Slot = std::pair<size_t, size_t>;

  /// Returns the producer's offset in the run that begins at `start`, or -1 if it comes before the run.
  int64_t offsetIn(size_t start, const Tensor* tensor) const {
    const auto found = places_.find(tensor ? tensor->producer() : nullptr);
    return found == places_.end() || found->second < start ? -1 : static_cast<int64_t>(found->second - start);
  }

  /// Splits runs that are equal so far by their next operator and its wiring.
  std::map<Integers, std::vector<size_t>> lengthen(const std::vector<size_t>& starts, size_t length) const {
    std::map<Integers, std::vector<size_t>> groups;
    for (const size_t start : starts) {
      const size_t last = start + length - 1;
      if (last >= ops_.size() || kinds_[last] < 0) continue;
      Integers key{kinds_[last]};
      for (const Tensor* input : ops_[last]->inputs()) {
        key.push_back(offsetIn(start, input));
        if (key.back() >= 0)
          key.push_back(std::ranges::find(input->producer()->outputs(), input) -
                        input->producer()->outputs().begin());
      }
      groups[key].push_back(start);
    }
    return groups;
  }

  bool escapes(const Repeat& repeat, const Slot& slot) const {
    return std::ranges::any_of(repeat.starts, [&](size_t start) {
      const Tensor* result = ops_[start + slot.first]->output(slot.second);
      return result->isOutput() || std::ranges::any_of(result->consumers(), [&](const Op* user) {
               return !places_.contains(user) || places_.at(user) >= start + repeat.length;
             });
    });
  }

  /// Copies the first run, and returns its arguments. Two inputs share one only if they are equal in all
  /// runs.
  std::vector<Slot> fillBody(Graph& body, const Repeat& repeat) {
    std::vector<Slot> arguments;
    std::map<Tensors, Tensor*> parameters;
    for (size_t offset = 0; offset < repeat.length; ++offset) {
      const Op& op = *ops_[repeat.starts[0] + offset];
      OpSpec spec{op.type(), op.inputs(), op.attributes(), Strings(op.outputs().size()), op.name()};
      for (size_t i = 0; i < spec.inputs.size(); ++i) {
        Tensor*& input = spec.inputs[i];
        if (!input) continue;
        if (offsetIn(repeat.starts[0], input) >= 0) {
          input = copies_.at(input);
        } else if (isBaked(op, i)) {
          input = body.addWeight(*input->facts().value);
        } else {
          Tensors everywhere;
          for (const size_t start : repeat.starts) everywhere.push_back(ops_[start + offset]->input(i));
          Tensor*& parameter = parameters[everywhere];
          if (!parameter) arguments.emplace_back(offset, i);
          input = parameter = parameter ? parameter : body.addParameter("", *input);
        }
      }
      const Op* copy = body.addOp(std::move(spec));
      for (size_t i = 0; i < op.outputs().size(); ++i) copies_[op.output(i)] = copy->output(i);
    }
    return arguments;
  }

  Graph& graph_;
  std::vector<Op*> ops_;
  std::unordered_map<const Op*, size_t> places_;
  Integers kinds_;  ///< This is indexed like `ops_`, and is -1 for an operator that cannot move.
  TensorMap copies_;
};

}  // namespace

bool outlineSubgraphs(Graph& graph, double threshold) {
  bool changed = false;
  for (const Op* op : graph.ops()) {
    for (Graph* body : op->type() == "Call" ? std::vector<Graph*>() : op->bodies())
      changed = outlineSubgraphs(*body, threshold) || changed;
  }
  // The results of a Call are not known when compiling, so known values must be folded before outlining.
  changed = foldShapes(graph) || changed;
  changed = pruneOps(graph) || changed;
  while (true) {
    Outliner outliner(graph);
    const Repeat repeat = outliner.findBest(threshold);
    if (repeat.starts.empty()) return changed;
    outliner.outline(repeat);
    changed = true;
  }
}

}  // namespace kiln
