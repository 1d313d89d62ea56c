#pragma once

#include "lib/runtime/launch/binder.h"

namespace kiln::runtime {

/// Queues launches and submits them together. A submission that differs from the last only in values that its
/// commands read from memory replays those commands.
class Stream {
 public:
  explicit Stream(std::shared_ptr<const Device> device);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  /// The operands must come from `Function::arrange`, which checks them.
  void launch(const FunctionPointer& function, std::vector<Operand> operands);
  /// If `external` is given, the commands go there and the application submits them.
  void submit(void* external = nullptr);
  bool isDone() { return queued_.empty() && recorder_.isDone(); }
  void wait();
  kiln_tensor result(size_t launch, size_t index);
  void resetStates();
  uint64_t recordingCount() const { return recordingCount_; }

 private:
  struct Launch {
    FunctionPointer function;
    std::vector<Operand> operands;
    SizeValues sizes{};
    std::vector<Result> results{};

    Binder::Arguments arguments() const;
  };

  bool canReplay(const std::vector<Launch>& launches) const;
  void replay(std::vector<Launch>& launches);
  void record(std::vector<Launch> launches, void* external);

  std::shared_ptr<const Device> device_;
  std::vector<Launch> queued_;
  std::vector<Launch> recorded_;  ///< these keep alive everything that the commands use
  bool hasResults_ = false;
  uint64_t recordingCount_ = 0;
  Binder binder_;
  Recorder recorder_;
};

}  // namespace kiln::runtime
