// --check: runs a converted model beside the one that was imported, or beside what the user expects.
#pragma once

#include "lib/compiler/transform.h"
#include "lib/plan/target.h"
#include "lib/verify/comparison.h"
#include "lib/verify/samples.h"

namespace kiln {

/// Runs a bundle's model on each set of inputs, each from a fresh state. The compiler has no device of its
/// own.
using Executor = std::function<std::vector<NamedArrays>(const Bundle&, const std::vector<NamedArrays>&)>;

struct OutputCheck {
  std::string output;
  std::optional<Difference> difference;  ///< nothing if no sample has an expected value for it
  bool passes = true;
};

class Checker {
 public:
  /// Reads or makes the samples, and gets their expected outputs. `imported` is not used afterwards.
  Checker(const ConvertOptions& options, const Target& target, const Ir& imported, Executor execute,
          const Report& report, const Report& warn);

  double tolerance() const { return tolerance_; }
  /// Prints a line for each output. If one fails, only the samples that fail are kept, for the diagnosis.
  std::vector<OutputCheck> check(const Bundle& bundle, const Report& print);

  /// Whether a graph is from before the main loop, which is then added to a copy.
  enum class Loop : uint8_t { Lacking, Present };
  /// The largest error of the outputs that the graph has.
  double errorOf(const Ir& ir, Loop loop) const { return errorIn(run(ir, loop)); }
  double errorIn(const std::vector<NamedArrays>& results) const;
  /// For each sample, the outputs and the tensors of these names.
  std::vector<NamedArrays> run(const Ir& ir, Loop loop, const Strings& exposed = {}) const;
  std::vector<NamedArrays> run(const Bundle& bundle) const;
  /// The same on the host, for a graph that has its main loop. Nothing if the host cannot do it, or may not.
  std::optional<std::vector<NamedArrays>> runOnHost(const Ir& ir, const Strings& exposed = {}) const;
  bool hasUsersOutputs() const { return !options_.check.expectDirectories.empty(); }

 private:
  struct Sample {
    NamedArrays inputs;
    /// It is one of kiln's own samples of zeros, ones or equal operands, which the model may not be meant
    /// for.
    bool isEdge = false;
    NamedArrays expected{};
    /// What the host spent on `expected`, if that came from the host.
    std::optional<double> work{};
    /// How far rounding alone moves each output. It is measured when a difference first needs explaining.
    mutable std::optional<std::map<std::string, double>> noise{};
  };

  void makeSamples(const Report& report);
  /// Returns why the host left some samples to the device, if it did.
  std::string expectFromHost(const Report& warn);
  void expectFromDevice(const Bundle& reference);
  double mostHostWork() const;
  NamedArrays withFreshState(const NamedArrays& inputs) const;
  Bundle compile(const Ir& ir, Loop loop, const Strings& exposed) const;

  double noiseIn(const Sample& sample, const std::string& output) const;
  /// Nothing if the sample says nothing about the output.
  std::optional<Difference> differenceIn(const Sample& sample, const std::string& output,
                                         const NamedArrays& results) const;

  const ConvertOptions& options_;
  const Target& target_;
  Executor execute_;
  double tolerance_;
  std::unique_ptr<Ir> reference_;
  Plan plan_;  ///< of the reference
  Strings outputs_;
  std::vector<Sample> samples_;
  /// For each output, its largest magnitude on the first sample.
  std::map<std::string, double> scales_;
};

}  // namespace kiln
