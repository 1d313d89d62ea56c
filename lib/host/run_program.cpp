#include "lib/host/run_program.h"

#include <algorithm>

#include "kiln/kernel/evaluator.h"
#include "kiln/kernel/traversal.h"
#include "lib/host/jitter.h"
#include "lib/host/matmul.h"

namespace kiln::host {
namespace {

Expr withSizes(const Expr& expr, const SizeValues& sizes);

Indices withSizes(Indices indices, const SizeValues& sizes) {
  if (sizes.empty()) return indices;
  for (Expr& index : indices) index = withSizes(index, sizes);
  return indices;
}

Expr withSizes(const Expr& expr, const SizeValues& sizes) {
  if (!expr.hasIndex()) return evaluate(expr, sizes);
  Expr sum = expr.constant();
  for (const Term& term : expr.terms()) {
    Expr product = term.coefficient;
    for (const AtomPointer& atom : term.factors) {
      if (!atom->hasIndex) {
        product = product * evaluate(Expr(atom), sizes);
        continue;
      }
      const Indices operands = withSizes(atom->operands, sizes);
      product = product * (atom->kind == Atom::Kind::Index ? Expr::index(atom->name, operands[0])
                                                           : combine(atom->kind, operands));
    }
    sum = sum + product;
  }
  return sum;
}

/// The evaluator takes a block of positions at a time, so even one result costs as much as several.
double workOf(const Stage& stage) {
  constexpr double workOfNode = 8;
  constexpr double workToStart = 3e5;
  const auto count = [](const Shape& shape) { return static_cast<double>(product(shape).constant()); };
  const bool isScatter = stage.body->opcode == Opcode::Scatter;
  const double positions = count(isScatter ? extentsOf(stage.body->indices) : stage.shape) + 32;
  double nodes = static_cast<double>(nodesOf(stage.body).size());
  for (const Value& reduction : nodesOf(stage.body, Opcode::Reduce))
    nodes += static_cast<double>(nodesOf(reduction).size()) * count(extentsOf(reduction->indices));
  return workToStart + workOfNode * positions * nodes;
}

class Machine {
 public:
  Machine(SizeValues& sizes, Run& run) : sizes_(sizes), run_(run) {}

  /// Returns whether to jump.
  bool obey(const Control& control) {
    Integers values = evaluate(control.values, sizes_);
    if (control.kind == Control::Kind::Jump) return values[0] != 0;
    if (control.kind == Control::Kind::Copy) {
      const Array source = valueOf(*control.source);
      const size_t offset = values[0] * byteSize(control.destination->type);
      std::string& memory = memories_[control.destination];
      memory.resize(std::max(memory.size(), offset + source.bytes().size()));
      std::ranges::copy(source.bytes().view(), memory.data() + offset);
      values_.erase(control.destination);
      return false;
    }
    if (control.kind == Control::Kind::Read) {
      values = valueOf(*control.source).integers();
      for (int64_t& value : values) value = std::max<int64_t>(value, 0);
    }
    for (size_t i = 0; i < control.sizes.size(); ++i) sizes_[control.sizes[i].asAtom()->name] = values[i];
    return false;
  }

  void compute(const Stage& stage) {
    if (stage.body->opcode == Opcode::PluginCode)
      throw InputError("it is a plugin's shader, which needs a device");
    const Integers shape = evaluate(stage.shape, sizes_);
    if (countElements(shape) == 0) {
      values_.insert_or_assign(&stage, Array(stage.type, shape, Buffer()));
      return;
    }
    Program constants;
    Stage known = stage;
    known.shape = toShape(shape);
    known.axes = withSizes(stage.axes, sizes_);
    known.body = rewrite(stage.body, [&](const Value& node) { return madeStatic(node, constants); });
    computeMatmul(known, constants, run_);
    run_.spend(workOf(known));
    const Array result = evaluateStage(known);
    values_.insert_or_assign(&stage, run_.jitter == 0 ? result : jittered(result, stage.body, run_));
  }

  const Array& valueOf(const Stage& stage) {
    if (stage.data) return *stage.data;
    if (const auto found = values_.find(&stage); found != values_.end()) return found->second;
    const Integers shape = evaluate(stage.shape, sizes_);
    if (!memories_.contains(&stage) && countElements(shape) > 0)
      throw InternalError("its definition gives a shape, but no values");
    std::string bytes = memories_[&stage];
    bytes.resize(countBytes(stage.type, shape));
    return values_.emplace(&stage, Array(stage.type, shape, Buffer(std::move(bytes)))).first->second;
  }

 private:
  /// The node with numbers for its sizes, and a constant for the stage that it loads.
  Value madeStatic(const Value& value, Program& constants) {
    Node node = *value.get();
    node.indices = withSizes(node.indices, sizes_);
    switch (node.opcode) {
      case Opcode::Index: return indexValue(node.indices[0]);
      case Opcode::Guard: return guard(node.indices, node.operands[0], node.operands[1]);
      case Opcode::Lookup: return lookup(node.operands[0], node.indices[0], node.operands[1]);
      case Opcode::Reduce: return reduce(node.combiner, node.indices, node.operands[0]);
      case Opcode::Search: return search(node.indices[0], node.operands[0]);
      case Opcode::While:
        return foldWhile(node.indices[0], node.operands[0], node.combiner, node.operands[2],
                         node.operands[1]);
      case Opcode::Scatter: std::erase(node.indices, Expr(0)); break;
      case Opcode::Load:
        node.stage = &constants.constant(valueOf(*node.stage));
        if (node.stage->data->size() == 0) return number(node.type, 0);
        break;
      default: break;
    }
    return Value(std::move(node));
  }

  SizeValues& sizes_;
  Run& run_;
  std::unordered_map<const Stage*, Array> values_;
  /// The bytes of the stages that copies write to.
  std::unordered_map<const Stage*, std::string> memories_;
};

/// The computed stages that an output or a control needs, by segment and with producers first.
std::vector<Stages> neededStages(const Program& program, const Stages& outputs) {
  std::unordered_set<const Stage*> needed(outputs.begin(), outputs.end());
  for (const Control& control : program.controls()) needed.insert(control.source);
  std::vector<Stages> segments(program.segment() + 1);
  for (auto stage = program.stages().rbegin(); stage != program.stages().rend(); ++stage) {
    if (!stage->body || !needed.contains(&*stage)) continue;
    segments[stage->segment].push_back(&*stage);
    for (const Stage* source : sourcesOf(stage->body)) needed.insert(source);
  }
  for (Stages& segment : segments) std::ranges::reverse(segment);
  return segments;
}

}  // namespace

std::vector<Array> runProgram(const Program& program, const OpBuilder& built, SizeValues& sizes, Run& run) {
  for (const Control& control : program.controls()) {
    for (const Expr& size : control.sizes) sizes.emplace(size.asAtom()->name, 0);
  }
  const std::vector<Stages> segments = neededStages(program, built.outputs());
  Machine machine(sizes, run);
  for (size_t segment = 0;;) {
    for (size_t i = 0; i < built.requirementSegments().size(); ++i) {
      const Requirement& requirement = built.traits().requirements[i];
      if (built.requirementSegments()[i] == segment && evaluate(requirement.nonNegative, sizes) < 0)
        throw InputError(requirement.message);
    }
    for (const Stage* stage : segments[segment]) machine.compute(*stage);
    if (segment == program.segment()) break;
    const Control& control = program.controls()[segment];
    segment = machine.obey(control) ? control.target : segment + 1;
  }
  std::vector<Array> results;
  for (const Stage* output : built.outputs()) results.push_back(machine.valueOf(*output));
  return results;
}

}  // namespace kiln::host
