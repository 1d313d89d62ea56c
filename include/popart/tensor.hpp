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
  Tensor* tensor_ = nullptr;
};

/// A copy of a weight. What is written to it goes back into the graph.
class TensorData {
 public:
  void* data() { return bytes_.data(); }
  const void* data() const { return bytes_.data(); }
  std::size_t size() const { return bytes_.size(); }

 private:
  friend class detail::HandleTable;
  std::vector<char> bytes_;
};

class Tensor {
 public:
  TensorId id;
  TensorInfo info;
  Consumers consumers;

  const std::string& str() const { return id; }
  Graph& getGraph() const;
  bool hasProducer() const;
  /// Throws if there is none.
  Op* getProducer() const;
  /// Whether it is a weight.
  bool hasTensorData() const;
  TensorData* tensorData() const;
  bool isGraphInput() const;
  bool isGraphOutput() const;
};

class Tensors {
 public:
  bool contains(const TensorId& id) const;
  /// Throws if there is none.
  Tensor* get(const TensorId& id) const;
  /// Copies `data`.
  void addConstInit(const TensorId& id, const TensorInfo& info, const void* data);

 private:
  friend class detail::HandleTable;
  detail::HandleTable* handles_ = nullptr;
};

/// The inputs or the outputs of an operator.
class TensorIndexMap {
 public:
  const std::map<int, Tensor*>& tensorMap() const { return tensors_; }
  std::vector<Tensor*> tensors() const;
  int n() const { return static_cast<int>(tensors_.size()); }
  bool hasIndex(int index) const { return tensors_.count(index) > 0; }
  /// These throw if there is none.
  Tensor* tensor(int index) const;
  TensorId id(int index) const { return tensor(index)->id; }

 private:
  friend class detail::HandleTable;
  friend class Op;
  std::map<int, Tensor*> tensors_;
};

}  // namespace popart
