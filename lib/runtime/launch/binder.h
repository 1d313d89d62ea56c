// Turns calls into commands, in two steps. Binding a call reserves its memory and returns an action. Running
// the action records the commands, and a call that repeats runs its action several times.
#pragma once

#include <list>

#include "lib/runtime/execution.h"
#include "lib/runtime/launch/function.h"

namespace kiln::runtime {

/// What a launch gives back.
struct Result {
  std::vector<int64_t> shape{};
  Place place{};  ///< on the host; with no buffer if it went to an ndarray
};

class Binder {
 public:
  using Action = std::function<void()>;
  /// One for each position of a signature, and null where it is left out.
  using Arguments = std::vector<const Value*>;

  Binder(const Device& device, Recorder& recorder);

  /// Forgets the last recording's calls. The device must be done with them.
  void reset();
  /// The function, the values and `results` must not move until the next `reset`. `results` may be null.
  Action bind(const Function& function, const Arguments& arguments, const SizeValues& sizes,
              std::vector<Result>* results);

  /// Copies the bound host values to where the commands read them. Call it before the actions, or a replay.
  void writeValues() const;
  /// True if changing the data of this argument forces the commands to be recorded again.
  bool affectsCommands(const Value& value) const { return affectingCommands_.contains(&value); }
  void resetStates();

  /// Checks the arguments against each other, and returns the sizes that they set.
  static SizeValues sizesOf(const Function& function, const Arguments& arguments);

 private:
  using Variables = std::map<std::string, const Value*>;

  Action bindKernel(const Function& function, const Arguments& arguments, const SizeValues& sizes,
                    std::vector<Result>* results);
  Action bindModel(const Function& function, const Arguments& arguments, const SizeValues& sizes,
                   std::vector<Result>* results);
  Action bindGraph(const Function& graph, const Arguments& arguments, const SizeValues& sizes,
                   std::vector<Result>* results);
  Action bindCallee(const Function& callee, const Arguments& arguments);
  Action bindCalls(const Calls& calls, const Variables& variables, const SizeValues& sizes);

  Place argumentBlock(const Kernel& kernel, const Arguments& arguments, const SizeValues& sizes);
  Execution& executionOf(const Function& model);
  /// Copies a result of the function to the ndarray that was given for it, or else to the host if `result` is
  /// not null.
  void deliver(const Signature& signature, size_t position, const Value& source, const Value* ndarray,
               Result* result);

  /// A value's bytes, from the byte `from` on, belong at `to`.
  struct Write {
    const Value* value;
    int64_t from;
    Place to;
  };
  /// A model keeps its state for as long as anything could launch it again.
  struct Model {
    std::weak_ptr<const Module> module;
    std::unique_ptr<Execution> execution;
  };

  const Device& device_;
  Recorder& recorder_;
  Scratch hostScratch_;
  Scratch deviceScratch_;
  std::list<Value> locals_;
  std::map<const Value*, Value*> open_;  ///< the locals that take the shape of what is written to them
  std::vector<Write> writes_;
  std::set<const Value*> affectingCommands_;
  std::map<const Plan*, Model> models_;
};

}  // namespace kiln::runtime
