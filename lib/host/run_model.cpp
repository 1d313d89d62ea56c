// Each operator is defined anew for the values that it is given, so nothing that inference concluded about
// symbolic sizes reaches a result.
#include "lib/host/run_model.h"

#include <algorithm>

#include "kiln/ir/decomposition.h"
#include "lib/host/run_program.h"

namespace kiln::host {
namespace {

using Arrays = std::vector<Array>;
/// An omitted optional input is null.
using Operands = std::vector<const Array*>;

bool isTrue(const Array& condition) { return condition.integers().at(0) != 0; }

Array filled(const Tensor& like, int64_t value) {
  return Array::ofIntegers(like.type(), Integers(like.rank(), 1), {value});
}

class Interpreter {
 public:
  explicit Interpreter(Run& run) : run_(run) {}

  /// `wanted` are tensors of the graph. Any other is freed after its last use.
  Arrays runGraph(const Graph& graph, const Arrays& arguments, const Tensors& wanted) {
    std::unordered_map<const Tensor*, Array> values;
    std::unordered_map<const Tensor*, size_t> usesLeft;
    const auto define = [&](const Tensor* tensor, const Array& value) {
      noteSizes(*tensor, value);
      values.emplace(tensor, value);
      usesLeft[tensor] = tensor->consumers().size() + std::ranges::count(wanted, tensor);
    };
    const auto valueOf = [&](const Tensor* tensor) {
      return !tensor ? nullptr : tensor->isWeight() ? &tensor->data() : &values.at(tensor);
    };
    for (size_t i = 0; i < graph.inputs().size(); ++i) define(graph.inputs()[i], arguments.at(i));
    for (const Op* op : graph.ops()) {
      Operands operands;
      for (const Tensor* input : op->inputs()) operands.push_back(valueOf(input));
      const Arrays results = op->type() == "If"     ? runBranch(*op, operands)
                             : op->type() == "Loop" ? runLoop(*op, operands)
                                                    : runOp(*op, operands);
      for (size_t i = 0; i < op->outputs().size(); ++i) define(op->output(i), results.at(i));
      for (const Tensor* input : op->inputs()) {
        if (values.contains(input) && --usesLeft[input] == 0) values.erase(input);
      }
    }
    Arrays results;
    for (const Tensor* tensor : wanted) results.push_back(*valueOf(tensor));
    return results;
  }

  Arrays runOp(const Op& op, const Operands& operands) {
    constexpr double workToDefine = 1e6;
    run_.spend(workToDefine);
    if (op.type() == "ReadSizes") return {*operands[0]};
    if (trueShapeOf(*op.output()))
      return {{operands[0]->type(), operands[1]->integers(), operands[0]->bytes()}};
    Ir scratch("host");
    // A random operator that has no seed takes one from its number.
    while (op.isRandom() && scratch.nextOpId() + 1 < op.id()) continue;
    Graph& graph = scratch.getMainGraph();
    OpSpec spec{op.type(), {}, op.attributes(), Strings(op.outputs().size())};
    for (const Array* operand : operands)
      spec.inputs.push_back(operand ? graph.addWeight(*operand) : nullptr);
    try {
      const Op& copy = *graph.addOp(std::move(spec));
      Program program;
      Stages inputs;
      for (const Tensor* input : copy.inputs())
        inputs.push_back(input ? &program.constant(input->data()) : nullptr);
      const OpBuilder built = buildOp(copy, copy.outputs().size(), program, inputs);
      return runProgram(program, built, lateSizes_[&op], run_);
    } catch (const TooMuchWork&) {
      throw;
    } catch (const Error& error) {
      throw error.within(describe(op));
    }
  }

 private:
  void noteSizes(const Tensor& tensor, const Array& value) {
    for (size_t axis = 0; axis < std::min(tensor.rank(), value.shape().size()); ++axis) {
      const Atom* size = tensor.shape()[axis].asAtom();
      if (size && size->kind == Atom::Kind::Size) sizes_[size->name] = value.shape()[axis];
    }
  }

  Arrays runBody(const Op& op, const Graph& body, Arrays arguments, const Operands& operands) {
    const size_t count = body.inputs().size() - arguments.size();
    if (count > op.captureCount()) throw InternalError(describe(op), " gives its body too few inputs");
    for (size_t i = operands.size() - count; i < operands.size(); ++i) arguments.push_back(*operands[i]);
    return runGraph(body, arguments, body.outputs());
  }

  Arrays runBranch(const Op& op, const Operands& operands) {
    const char* side = isTrue(*operands[0]) ? "then_branch" : "else_branch";
    return runBody(op, *op.attributes().get<Graph*>(side), {}, operands);
  }

  Arrays runLoop(const Op& op, const Operands& operands) {
    constexpr double workToIterate = 1e5;
    const Graph& body = *op.attributes().get<Graph*>("body");
    const size_t carried = body.inputs().size() - 2 - op.captureCount();
    const int64_t most = op.input(0) ? operands[0]->integers().at(0) : INT64_MAX;
    bool goesOn = !op.input(1) || isTrue(*operands[1]);
    Arrays values;
    for (size_t i = 0; i < carried; ++i) values.push_back(*operands[2 + i]);
    std::vector<Arrays> stacks(op.outputs().size());
    for (int64_t iteration = 0; goesOn && iteration < most; ++iteration) {
      run_.spend(workToIterate);
      Arrays arguments{filled(*body.inputs()[0], iteration), filled(*body.inputs()[1], 1)};
      arguments.insert(arguments.end(), values.begin(), values.end());
      const Arrays results = runBody(op, body, std::move(arguments), operands);
      goesOn = isTrue(results[0]);
      std::copy_n(results.begin() + 1, carried, values.begin());
      for (size_t i = carried; i < stacks.size(); ++i) stacks[i].push_back(results[1 + i]);
    }
    for (size_t i = carried; i < stacks.size(); ++i) values.push_back(stacked(*op.output(i), stacks[i]));
    return values;
  }

  Array stacked(const Tensor& output, const Arrays& parts) const {
    // A loop that never ran has only its declared shape, in which a dimension that the body decides is 0.
    const Shape declared = sublist(output.shape(), 1);
    SizeValues sizes = sizes_;
    for (const Expr& extent : declared)
      forEachVariable(extent, [&](const Atom& size) { sizes.emplace(size.name, 0); });
    Integers shape = parts.empty() ? evaluate(declared, sizes) : parts[0].shape();
    shape.insert(shape.begin(), std::ssize(parts));
    std::string bytes;
    for (const Array& part : parts) bytes += part.bytes().view();
    return {output.type(), shape, Buffer(std::move(bytes))};
  }

  Run& run_;
  SizeValues sizes_;
  /// These outlast an iteration of a loop, because a random operator counts its draws in one.
  std::unordered_map<const Op*, SizeValues> lateSizes_;
};

}  // namespace

void Run::spend(double amount) {
  work += amount;
  if (work > mostWork) throw TooMuchWork();
}

std::vector<Array> runOnConstants(const Op& op, Run& run) {
  Operands operands;
  for (const Tensor* input : op.inputs()) operands.push_back(input ? &*input->facts().value : nullptr);
  return Interpreter(run).runOp(op, operands);
}

NamedArrays runModel(const Ir& ir, const NamedArrays& inputs, const Strings& exposed, Run& run) {
  const std::unique_ptr<Ir> copy = ir.clone();
  Graph& graph = copy->getMainGraph();
  for (const std::string& name : exposed) {
    Tensor* tensor = graph.findTensor(name);
    if (tensor && !tensor->isOutput()) graph.addOutput(tensor);
  }
  decompose(*copy, [](const Op&, const Decomposition& decomposition) { return decomposition.hasNoKernel; });
  Arrays arguments;
  for (const Tensor* input : graph.inputs()) {
    const auto given = inputs.find(input->name());
    if (given == inputs.end() && !input->defaultValue())
      throw InputError("the input ", quote(input->name()), " is missing");
    arguments.push_back(given == inputs.end() ? *input->defaultValue() : given->second);
  }
  const Arrays results = Interpreter(run).runGraph(graph, arguments, graph.outputs());
  NamedArrays named;
  for (size_t i = 0; i < results.size(); ++i) named.emplace(graph.outputs()[i]->name(), results[i]);
  return named;
}

}  // namespace kiln::host
