#include "kiln/ir/ir.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

void collectGraphs(Graph* graph, std::vector<Graph*>& callers, std::vector<Graph*>& graphs) {
  if (std::ranges::count(callers, graph) > 0)
    throw InternalError("the graph ", quote(graph->name()), " calls itself");
  if (std::ranges::count(graphs, graph) > 0) return;
  callers.push_back(graph);
  for (const Op* op : graph->ops()) {
    for (Graph* body : op->bodies()) collectGraphs(body, callers, graphs);
  }
  callers.pop_back();
  graphs.push_back(graph);
}

using GraphMap = std::unordered_map<const Graph*, Graph*>;

void copyGraph(const Graph& graph, Graph& copy, const GraphMap& bodies);

// Only calls share a body: any other takes on the shapes of the one operator that holds it.
void copyOp(const Op& op, Graph& graph, TensorMap& copies, bool keepNames, const GraphMap& bodies = {}) {
  OpSpec spec{op.type(), {}, op.attributes(), {}, op.name()};
  for (auto& [name, value] : spec.attributes) {
    Graph** body = std::get_if<Graph*>(&value);
    if (body && bodies.contains(*body)) {
      *body = bodies.at(*body);
    } else if (body && op.type() != "Call") {
      Graph& fresh = graph.getIr().addGraph(graph.getIr().uniqueName(name));
      copyGraph(*std::exchange(*body, &fresh), fresh, bodies);
    }
  }
  for (const Tensor* input : op.inputs()) spec.inputs.push_back(copyOf(input, graph, copies, keepNames));
  for (const Tensor* output : op.outputs()) spec.outputNames.push_back(keepNames ? output->name() : "");
  Op* copy = graph.addOp(std::move(spec));
  if (op.keepsPrecision()) graph.keepPrecision(copy);
  for (size_t i = 0; i < op.outputs().size(); ++i) copies[op.output(i)] = copy->output(i);
}

void copyGraph(const Graph& graph, Graph& copy, const GraphMap& bodies) {
  TensorMap copies;
  for (const Tensor* input : graph.inputs()) copies[input] = copy.addInputLike(*input, graph);
  for (const Op* op : graph.ops()) copyOp(*op, copy, copies, true, bodies);
  for (const Tensor* output : graph.outputs()) copy.addOutput(copyOf(output, copy, copies, true));
}

}  // namespace

const Tensor* trueShapeOf(const Tensor& output) {
  const Op* op = output.producer();
  if (!op || op->type() != "RestoreRank" || !output.isOutput() || !output.consumers().empty()) return nullptr;
  return &op->graph() == &op->graph().getIr().getMainGraph() ? op->input(1) : nullptr;
}

Tensor* copyOf(const Tensor* tensor, Graph& graph, TensorMap& copies, bool keepNames) {
  if (!tensor) return nullptr;
  Tensor*& copy = copies[tensor];
  if (!copy) copy = graph.addWeight(tensor->data(), keepNames ? tensor->name() : "");
  return copy;
}

void copyOps(const std::vector<Op*>& ops, Graph& graph, TensorMap& copies, bool keepNames) {
  for (const Op* op : ops) copyOp(*op, graph, copies, keepNames);
}

Tensors inlineGraph(const Graph& body, Graph& graph, const Tensors& arguments) {
  TensorMap copies;
  for (size_t i = 0; i < arguments.size(); ++i) copies[body.inputs().at(i)] = arguments[i];
  copyOps(body.ops(), graph, copies, false);
  Tensors results;
  for (const Tensor* output : body.outputs()) results.push_back(copyOf(output, graph, copies, false));
  return results;
}

std::unique_ptr<Ir> Ir::clone() const {
  auto ir = std::make_unique<Ir>(mainGraph_->name());
  ir->info_ = info_;
  ir->rules_ = rules_;
  ir->names_ = names_;
  ir->nameCount_ = nameCount_;
  ir->opCount_ = opCount_;  // sizes are named after operators, and the old names must not come to mean others
  GraphMap bodies;
  for (const Graph* graph : getAllGraphs()) {
    Graph& copy = *(bodies[graph] = graph == mainGraph_ ? ir->mainGraph_ : &ir->addGraph(graph->name()));
    copyGraph(*graph, copy, bodies);
  }
  return ir;
}

std::vector<Graph*> Ir::getAllGraphs() const {
  if (graphs_.size() == 1) return {mainGraph_};
  std::vector<Graph*> callers;
  std::vector<Graph*> graphs;
  collectGraphs(mainGraph_, callers, graphs);
  return graphs;
}

void Ir::verify() const {
  for (Graph* graph : getAllGraphs()) graph->verify();
}

std::string Ir::uniqueName(const std::string& hint) {
  while (true) {
    std::string name = concat(hint, '_', nameCount_++);
    if (names_.insert(name).second) return name;
  }
}

}  // namespace kiln
