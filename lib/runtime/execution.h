#pragma once

#include <atomic>

#include "lib/runtime/assumptions.h"
#include "lib/runtime/module.h"
#include "lib/runtime/states.h"

namespace kiln::runtime {

/// Turns runs of one model into commands, by walking its plan. It holds the model's activations and its
/// state, in memory that grows when needed and never shrinks.
class Execution {
 public:
  /// The plan belongs to the module, which must outlive every use of this object.
  Execution(const Module& module, const Plan& plan);

  struct Run {
    SizeValues sizes;           ///< from `States::withSizes`
    std::vector<Place> inputs;  ///< one with no buffer stands for the input's default
    /// Where the caller wants each output, if it has a buffer. Kernels write there directly if that is safe.
    std::vector<Place> outputs{};
    /// From `foreseeSizes`. The inputs' places must have room for these too.
    SizeValues laterSizes{};
    const std::atomic<bool>* isCancelled = nullptr;
    /// For profiling. It gets the index of each step, and a function that it must call to record the step.
    std::function<void(int64_t, const std::function<void()>&)> aroundStep{};
  };

  States& states() { return states_; }
  /// A failure midway resets the state. The caller must reset it if the recorded commands never run.
  void record(const Run& run, Recorder& recorder);
  /// Makes the last recording serve other sizes. Returns false, and changes nothing, if it cannot.
  bool adaptTo(const SizeValues& sizes);
  /// Updates the sizes of the state to what the last recorded run leaves behind.
  void advanceState();

  /// The shape in the run that was last recorded.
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
  /// These note that the commands depend on the value: exactly, or only by the room that it takes.
  int64_t fixedValue(const Expr& size);
  int64_t roomFor(const Expr& size) { return assumptions_.roomFor(size, valueOf(size)); }
  void fillTable(const std::vector<Expr>& table, const Place& place) const;
  Place placeOfTable(const std::vector<Expr>& table, Recorder& recorder);
  void recordDispatch(const Step& step, std::vector<Place> places, const std::vector<int64_t>& sizes,
                      Recorder& recorder);
  void check(const Expr& nonNegative, const std::string& message);
  void recordStep(const Step& step, Recorder& recorder);
  void readSizesBack(const Step& step, const Place& place, Recorder& recorder);
  std::vector<Place> placesOf(const Step& step, Recorder& recorder);

  const Module& module_;
  const Plan& plan_;
  bool usesAddresses_ = false;
  std::set<int64_t> writtenTensors_;
  SizeValues sizes_;                 ///< the inputs' sizes, and those that steps have set
  mutable NamedValues namedValues_;  ///< a cache of the named sizes evaluated from `sizes_`
  SizeValues persistentSizes_;       ///< the sizes that keep their value between runs
  TensorMemory memory_;
  States states_;
  Assumptions assumptions_;
  std::map<std::vector<Expr>, Place> tables_;  ///< those that hold the present values of their sizes
  std::vector<std::pair<const std::vector<Expr>*, Place>> changingTables_;
  Scratch readBack_;
};

}  // namespace kiln::runtime
