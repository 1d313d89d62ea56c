#pragma once

#include "lib/runtime/memory/tensor_memory.h"
#include "lib/runtime/module.h"

namespace kiln::runtime {

/// Turns runs of one model into commands, by walking its plan. It holds the model's activations and its
/// state. Memory only ever grows.
class Execution {
 public:
  /// The plan is the module's, which must last while this is used.
  Execution(const Module& module, const Plan& plan);

  struct Run {
    SizeValues sizes;           ///< from `withStateSizes`
    std::vector<Place> inputs;  ///< one with no buffer stands for the input's default
    /// Places that the outputs are wanted in, or with no buffer. They are written there if that is safe.
    std::vector<Place> outputs{};
    /// If given, it is called with the index of each step and a function that it must call to record that.
    std::function<void(int64_t, const std::function<void()>&)> aroundStep{};
  };

  /// Adds the sizes of the state to those of the inputs. Throws InputError if they disagree.
  SizeValues withStateSizes(SizeValues sizes) const;
  /// A failure after it has started resets the state. So must the caller, if the commands then do not run.
  void record(const Run& run, Recorder& recorder);
  /// Makes the state that of after the run that was last recorded.
  void advanceState();
  void resetState() { stateSizes_.reset(); }

  /// Of the run that was last recorded.
  std::vector<int64_t> outputShape(size_t index) const;
  /// The same with leading ones, for an output that has less than its declared rank in this run.
  std::vector<int64_t> paddedShape(size_t index) const { return valuesOf(plan_.outputs[index].shape); }
  Place output(size_t index);
  int64_t deviceBytes() const { return memory_.deviceBytes() + readBack_.deviceBytes(); }

 private:
  int64_t valueOf(const Expr& size) const { return evaluate(size, sizes_, namedValues_); }
  std::vector<int64_t> valuesOf(std::span<const Expr> sizes) const;
  void setSize(const std::string& name, int64_t value);
  bool canUseInPlace(const Place& place) const;
  void placePorts(const Run& run, Recorder& recorder);
  void startState(Recorder& recorder);
  void recordStep(const Step& step, Recorder& recorder);
  void readSizesBack(const Step& step, const Place& place, Recorder& recorder);
  std::vector<Place> placesOf(const Step& step, Recorder& recorder);

  const Module& module_;
  const Plan& plan_;
  bool usesAddresses_ = false;
  std::set<int64_t> writtenTensors_;
  SizeValues sizes_;                      ///< those too that the steps have set
  mutable NamedValues namedValues_;       ///< those that have been worked out from `sizes_`
  SizeValues lastingSizes_;               ///< those that go on from run to run
  std::optional<SizeValues> stateSizes_;  ///< nothing while the state is fresh
  TensorMemory memory_;
  Scratch readBack_;
};

}  // namespace kiln::runtime
