// --check: runs a converted model beside the one that was imported, or beside what the user expects.
#pragma once

#include "kiln/codegen/target.h"
#include "kiln/pipeline/comparison.h"
#include "kiln/pipeline/samples.h"
#include "kiln/pipeline/stages.h"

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
  Checker(const ConvertOptions& options, const vulkan::Target& target, const Ir& imported, Executor execute,
          const Report& report);

  double tolerance() const { return tolerance_; }
  /// Prints a line for each output.
  std::vector<OutputCheck> check(const Bundle& bundle, const Report& print) const;

  /// Whether a graph is from before the main loop, which is then added to a copy.
  enum class Loop : uint8_t { Lacking, Present };
  /// The largest error of the outputs that the graph has.
  double errorOf(const Ir& ir, Loop loop) const;
  /// For each sample, the outputs and the tensors of these names.
  std::vector<NamedArrays> run(const Ir& ir, Loop loop, const Strings& exposed = {}) const;
  bool hasUsersOutputs() const { return !options_.check.expectDirectories.empty(); }

 private:
  Bundle compile(const Ir& ir, Loop loop, const Strings& exposed) const;
  std::vector<NamedArrays> run(const Bundle& bundle) const;
  /// Over all samples. Nothing if no sample has an expected value for it.
  std::optional<Difference> differenceIn(const std::string& output,
                                         const std::vector<NamedArrays>& results) const;

  const ConvertOptions& options_;
  const vulkan::Target& target_;
  Executor execute_;
  double tolerance_;
  Strings outputs_;
  std::vector<NamedArrays> inputs_;
  std::vector<NamedArrays> expected_;
};

}  // namespace kiln
