#include "lib/verify/diagnosis.h"

#include <algorithm>
#include <ranges>

namespace kiln {
namespace {

struct Version {
  const Ir& ir;
  Checker::Loop loop;
};

Version versionOf(const Snapshot& snapshot) {
  return {*snapshot.ir, snapshot.step.hasMainLoop ? Checker::Loop::Present : Checker::Loop::Lacking};
}

/// Returns the first number in (passing, failing] at which `fails` holds, if it holds from there on.
size_t bisect(size_t passing, size_t failing, const std::function<bool(size_t)>& fails) {
  while (passing + 1 < failing) {
    const size_t middle = (passing + failing) / 2;
    (fails(middle) ? failing : passing) = middle;
  }
  return failing;
}

using Results = std::vector<NamedArrays>;
/// Gives the tensors of these names, for each sample.
using Probe = std::function<Results(const Strings&)>;

Strings resultNames(const Ir& ir) {
  Strings names;
  for (const Op* op : ir.getMainGraph().ops()) {
    for (const Tensor* tensor : op->outputs()) names.push_back(tensor->name());
  }
  return names;
}

/// Describes the first of `names`, which are tensors of `ir`, that has other values in `wrong` than in
/// `right`.
std::optional<std::string> firstDivergence(const Ir& ir, const Strings& names, const Probe& right,
                                           const Probe& wrong, double tolerance) {
  constexpr size_t tensorsInRun = 256;  // This bounds the memory of one run.
  for (size_t first = 0; first < names.size(); first += tensorsInRun) {
    const Strings batch(names.begin() + first, names.begin() + std::min(first + tensorsInRun, names.size()));
    const Results expected = right(batch);
    const Results actual = wrong(batch);
    for (const std::string& name : batch) {
      Difference worst;
      for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
        if (actual[i].contains(name) && expected[i].contains(name))
          worst.include(compare(actual[i].at(name), expected[i].at(name)));
      }
      if (worst.error <= tolerance) continue;
      const Op& op = *ir.getMainGraph().findTensor(name)->producer();
      return concat("first tensor to diverge: ", quote(name), ", from the ", op.type(), " node",
                    op.name().empty() ? "" : ' ' + quote(op.name()), ": ", worst);
    }
  }
  return std::nullopt;
}

/// Prints the first tensor of `wrong` that `right` has under the same name, and with other values.
void printFirstDivergence(const Version& right, const Version& wrong, const Checker& checker,
                          const MessageSink& print) {
  Strings names = resultNames(wrong.ir);
  std::erase_if(names, [&](const std::string& name) {
    const Tensor* twin = right.ir.getMainGraph().findTensor(name);
    return !twin || (right.loop != wrong.loop && !twin->isOutput());
  });
  const auto probe = [&](const Version& version) {
    return [&](const Strings& batch) { return checker.run(version.ir, version.loop, batch); };
  };
  print(firstDivergence(wrong.ir, names, probe(right), probe(wrong), checker.tolerance())
            .value_or("no tensor that kept its name diverges by the tolerance in this step alone"));
}

/// Returns whether the kernels are at fault, which they are if the transformed graph is right on the host.
bool blameKernels(const Ir& ir, const Bundle& bundle, const Checker& checker, const MessageSink& print) {
  const std::optional<Results> onHost = checker.runOnHost(ir);
  if (!onHost || checker.errorIn(*onHost) > checker.tolerance()) return false;
  const Strings names = resultNames(ir);
  const Results onDevice = checker.run(bundle);
  // A lossy format may leave the host just inside the tolerance, and a correct device just outside.
  const std::optional<std::string> output = firstDivergence(
      ir, names, [&](const Strings&) { return *onHost; }, [&](const Strings&) { return Results(onDevice); },
      checker.tolerance() / 2);
  if (!output) return false;
  print(
      "culprit: a kernel, so kiln's code generation or the driver; the transformed model is right on the "
      "host. Try another --target or --device, and report it.");
  // Storing every tensor changes how they are fused, so the faulty kernel may be gone.
  print(firstDivergence(
            ir, names, [&](const Strings& batch) { return checker.runOnHost(ir, batch).value_or(Results()); },
            [&](const Strings& batch) { return checker.run(ir, Checker::Loop::Present, batch); },
            checker.tolerance())
            .value_or(*output));
  return true;
}

/// Finds the pass that makes the result wrong when it is added to those that applied before it.
void blamePass(const Snapshot& before, const Snapshot& after, const Checker& checker,
               const PassSwitches& passes, const MessageSink& print) {
  const Strings& applied = after.step.passes;
  const auto withOnlyFirst = [&](size_t count) {
    PassSwitches fewer = passes;
    for (const std::string& name : applied | std::views::drop(count)) fewer[name] = false;
    std::unique_ptr<Ir> copy = before.ir->clone();
    simplify(*copy, fewer);
    return copy;
  };
  const Checker::Loop loop = versionOf(before).loop;
  const size_t count = bisect(0, applied.size(), [&](size_t some) {
    return checker.errorOf(*withOnlyFirst(some), loop) > checker.tolerance();
  });
  print(concat("culprit: the pattern or pass ", quote(applied[count - 1]), ", among ", after.step.description,
               "; --skip_passes turns it off"));
  printFirstDivergence({*withOnlyFirst(count - 1), loop}, {*withOnlyFirst(count), loop}, checker, print);
}

bool drawsRandomNumbers(const Ir& ir) {
  return std::ranges::any_of(
      ir.getAllGraphs(), [](const Graph* graph) { return std::ranges::any_of(graph->ops(), &Op::isRandom); });
}

}  // namespace

void diagnose(const std::vector<Snapshot>& history, const Ir& last, const Bundle& bundle,
              const Checker& checker, const PassSwitches& passes, const MessageSink& print) {
  const auto fails = [&](size_t index) {
    const auto [ir, loop] = versionOf(history[index]);
    return checker.errorOf(ir, loop) > checker.tolerance();
  };
  if (drawsRandomNumbers(*history[0].ir))
    print(
        "the model draws random numbers, which differ between two conversions unless the operators have "
        "seeds");
  else if (blameKernels(last, bundle, checker, print))
    return;
  if (history.size() == 1 || fails(0)) {
    return print(
        checker.hasUsersOutputs()
            ? "culprit: no transform; the model differs from the expected outputs as it is imported. "
              "Either they are not this model's for these inputs, or one of kiln's operators is wrong."
            : "culprit: no transform; the model differs from the reference as it is imported and compiled");
  }
  const size_t culprit = bisect(0, history.size() - 1, fails);
  const Snapshot& before = history[culprit - 1];
  const Snapshot& after = history[culprit];
  if (!after.step.passes.empty()) return blamePass(before, after, checker, passes, print);
  print(concat(
      "culprit: ", after.step.description,
      after.step.isPrecision
          ? "; --error_budget finds the layers that need full precision, and --fp16_skip_op_names keeps them"
          : ""));
  printFirstDivergence(versionOf(before), versionOf(after), checker, print);
}

}  // namespace kiln
