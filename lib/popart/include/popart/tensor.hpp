#pragma once

#include <popart/tensorinfo.hpp>

namespace popart {

class Consumers {
 public:
  /// Each once.
  std::vector<Op*> getOps() const;
  /// Counts every use.
  int getTotal() const;

 private:
  friend class detail::HandleTable;
  friend class Tensor;
  detail::HandleTable* handles_ = nullptr;
  TensorId id_;
};

class Tensor {
 public:
  TensorId id;
  TensorInfo info;
  Consumers consumers;

  bool hasProducer() const;
  /// Throws if there is none.
  Op* getProducer() const;
  /// Whether it is a weight.
  bool hasTensorData() const;
};

}  // namespace popart
