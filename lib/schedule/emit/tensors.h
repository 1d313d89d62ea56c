// Which array of a shader holds each of a kernel's tensors, and where in it an element is.
#pragma once

#include "lib/schedule/emit/pooling.h"
#include "lib/shader/builder.h"

namespace kiln::codegen {

using shader::Builder;
using shader::Id;
using shader::Ids;
using shader::quad;
using shader::Variable;

/// Which invocations may really load. Each condition may be absent, which means "true".
struct Activity {
  /// Where this is false the position may be anything, and a load gives zero.
  Id guard{};
  /// False in the invocations that only fill up a vector or a workgroup. They may load any value. It is never
  /// false for the first lane.
  Id isUseful{};
  /// False where a tile overhangs the result. A load that may be outside its tensor is then not made.
  Id exists{};
};

class Tensors {
 public:
  Tensors(Builder& builder, const Stage& result, Pooled pooled);

  Id load(const Stage& stage, const Indices& position, const Activity& activity = {});
  /// The element at an offset in storage order.
  Id loadAt(const Stage& stage, const Expr& offset, Id guard = {}, Id isUseful = {});
  void store(const Indices& position, Id value, Id condition = {});
  /// In a serial shader the result is a pool, and this says which of its members to store to from now on.
  void storeTo(const Stage& member) { destination_ = &member; }

  /// The stage behind each array that this has added, by the array's place in the shader.
  const std::map<int, const Stage*>& stages() const { return stages_; }
  const Pooled& pooled() const { return pooled_; }

 private:
  Id arrayFor(const Stage& stage, bool isPool);
  PoolPlace homeOf(const Stage& stage) const;

  Builder& b_;
  const Stage& result_;
  const Stage* destination_;
  Pooled pooled_;
  std::map<int, const Stage*> stages_;
};

}  // namespace kiln::codegen
