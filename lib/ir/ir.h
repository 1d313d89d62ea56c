#pragma once

#include <iosfwd>

#include "kiln/ir/graph.h"

namespace kiln {

/// What the source model said about itself, and the export says again.
struct ModelInfo {
  int64_t opset = canonicalOpset;
  int64_t version = 0;
  std::string domain;
  std::string description;
  std::vector<std::pair<std::string, std::string>> properties;
};

/// A model.
class Ir {
 public:
  enum class SerialiseFormat : uint8_t { JSON };

  explicit Ir(std::string name) : mainGraph_(*this, std::move(name)) {}

  Graph& getMainGraph() { return mainGraph_; }
  const Graph& getMainGraph() const { return mainGraph_; }
  ModelInfo& info() { return info_; }
  const ModelInfo& info() const { return info_; }

  /// One line of JSON with PopART's keys: each graph's name, and its operators with producers first.
  std::string serialise() const;
  void serialise(SerialiseFormat format, std::ostream& stream) const;

  /// Keeps `uniqueName` from ever returning this name.
  void reserveName(const std::string& name) { names_.insert(name); }
  std::string uniqueName(const std::string& hint);
  int64_t nextOpId() { return opCount_++; }

 private:
  ModelInfo info_;
  std::unordered_set<std::string> names_;
  int64_t nameCount_ = 0;
  int64_t opCount_ = 0;
  Graph mainGraph_;
};

}  // namespace kiln
