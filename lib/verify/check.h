// Implements --check, which compares a converted model with the imported one, or with the user's outputs.
#pragma once

#include "kiln/ir/ir.h"
#include "lib/lower/state.h"
#include "lib/verify/comparison.h"
#include "lib/verify/runner.h"
#include "transforms/precision/precision.h"

namespace kiln {

/// Where a check computes its reference. By default that is the host, for as many samples as it has time for.
enum class CheckPlace : uint8_t { Default, Host, Device };

struct CheckOptions {
  bool isOn = false;
  Strings inputDirectories{};
  Strings expectDirectories{};  ///< It is empty, or has one folder for each folder of inputs.
  std::optional<double> tolerance{};
  std::optional<double> budget{};
  CheckPlace place = CheckPlace::Default;
};

/// How a graph is turned into a bundle and run. Checks and tuning do that many times in one conversion.
struct BuildSettings {
  Target target;
  std::vector<StatePair> states;
  Precision precision;
  int64_t batchesPerStep;
  size_t device;
};

struct OutputCheck {
  std::string output;
  std::optional<Difference> difference;  ///< It is absent if no sample has an expected value.
  bool passes = true;
};

class Checker {
 public:
  /// Reads or makes the samples, and gets their expected outputs. `imported` is not used afterwards.
  Checker(const CheckOptions& options, const BuildSettings& build, const Ir& imported,
          const Listener& listener);

  double tolerance() const { return tolerance_; }
  /// Prints a line for each output. If one fails, only the samples that fail are kept, for the diagnosis.
  std::vector<OutputCheck> check(const Bundle& bundle, const MessageSink& print);

  /// Whether a graph is from before the main loop, which is then added to a copy.
  enum class Loop : uint8_t { Lacking, Present };
  /// Returns the largest error of the outputs that the graph has.
  double errorOf(const Ir& ir, Loop loop) const { return errorIn(run(ir, loop)); }
  double errorIn(const std::vector<NamedArrays>& results) const;
  /// Returns the outputs, and the tensors named in `exposed`, for each sample.
  std::vector<NamedArrays> run(const Ir& ir, Loop loop, const Strings& exposed = {}) const;
  std::vector<NamedArrays> run(const Bundle& bundle) const;
  /// Does the same on the host, if it can and the options allow it. The graph must have its main loop.
  std::optional<std::vector<NamedArrays>> runOnHost(const Ir& ir, const Strings& exposed = {}) const;
  bool hasUsersOutputs() const { return !options_.expectDirectories.empty(); }

 private:
  struct Sample {
    NamedArrays inputs;
    /// Whether it is from `edgeSamples`. The model may not be meant for such inputs.
    bool isEdge = false;
    NamedArrays expected{};
    /// The number of operations that `expected` took, if the host computed it.
    std::optional<double> work{};
    /// How far rounding alone moves each output. It is measured when a difference first needs explaining.
    mutable std::optional<std::map<std::string, double>> noise{};
  };

  void makeSamples(const Graph& imported, const MessageSink& inform);
  /// Returns why the host left some samples to the device, if it did.
  std::string expectFromHost(const MessageSink& warn);
  void expectFromDevice();
  /// Compiles the reference at its first use, which may never come if the user gives the outputs.
  const Bundle& referenceBundle() const;
  const Plan& plan() const { return referenceBundle().plans[0]; }
  double mostHostWork() const;
  NamedArrays withFreshState(const NamedArrays& inputs) const;
  std::vector<NamedArrays> runEach(const Bundle& bundle, std::vector<NamedArrays> samples) const;

  double noiseIn(const Sample& sample, const std::string& output) const;
  /// Returns nullopt if the sample says nothing about the output.
  std::optional<Difference> differenceIn(const Sample& sample, const std::string& output,
                                         const NamedArrays& results) const;

  const CheckOptions& options_;
  const BuildSettings& build_;
  double tolerance_;
  std::unique_ptr<Ir> reference_;
  mutable std::optional<Bundle> referenceBundle_;
  Strings outputs_;
  std::vector<Sample> samples_;
  /// Holds each output's largest magnitude on the first sample.
  std::map<std::string, double> scales_;
};

}  // namespace kiln
