// The tensors that a model keeps from one run to the next. Each is stored with its growing axis first, in a
// block that has room to spare. That room holds zeros, which a plan may count on.
#pragma once

#include "kiln/runtime.h"
#include "lib/runtime/memory/tensor_memory.h"

namespace kiln::runtime {

class States {
 public:
  States(const Device& device, const Plan& plan, TensorMemory& memory);

  /// Adds the sizes of the states to those of the inputs. Throws InputError if they disagree.
  SizeValues withSizes(SizeValues sizes) const;
  /// Records what the first run after a reset needs.
  void start(Recorder& recorder);
  /// Takes the sizes that a run leaves behind.
  void advance(const std::function<int64_t(const Expr&)>& valueOf);
  void reset() { sizes_.reset(); }

  // These three wait for the device. Tensors have their axes in the model's order.
  /// The result lasts until the next call.
  kiln_tensor read(size_t index);
  void write(std::span<const kiln_tensor> given);
  void truncate(int64_t length);

 private:
  /// The many caches of a decoder have only a few different dimensions.
  struct Dimension {
    std::string size;
    Expr next;
    bool grows;
    const State* state;
  };

  const Device& device_;
  const Plan& plan_;
  TensorMemory& memory_;
  std::vector<Dimension> dimensions_;
  std::optional<SizeValues> sizes_;  ///< empty until the first run after a reset
  std::vector<int64_t> shapeRead_;
  std::string dataRead_;
};

}  // namespace kiln::runtime
