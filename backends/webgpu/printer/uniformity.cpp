#include "backends/webgpu/printer/uniformity.h"

#include <algorithm>

namespace kiln::webgpu {
namespace {

using shader::Builtin;
using shader::Instruction;
using shader::Op;

/// Whether WGSL is sure to see that the value is uniform, if its operands are. Floats pass through a private
/// variable, which never counts as uniform.
bool keepsUniformity(const shader::Shader& shader, const Instruction& value) {
  const auto builtin = static_cast<Builtin>(value.number);
  if (value.op == Op::Builtin)
    return builtin == Builtin::GroupX || builtin == Builtin::GroupY || builtin == Builtin::GroupCountX;
  if (value.op == Op::Array) return shader.arrays[value.number].space == shader::Array::Space::Source;
  return value.op != Op::Read && value.op != Op::SubgroupReduce && !isReal(value.type.element);
}

}  // namespace

std::set<const Instruction*> findUnprovenBranches(const shader::Shader& shader) {
  struct Block {
    const Instruction* opening = nullptr;
    bool hasBarrier = false;
    /// The blocks inside this one that may leave it early.
    std::vector<const Instruction*> exits{};
  };
  std::vector<Block> open(1);
  std::vector<const Instruction*> deciding;
  std::vector<bool> isUniform;
  for (const Instruction& instruction : shader.code) {
    const Op op = instruction.op;
    isUniform.push_back(op == Op::Loop || (keepsUniformity(shader, instruction) &&
                                           std::ranges::all_of(instruction.operands, [&](shader::Id operand) {
                                             return isUniform[operand.index];
                                           })));
    if (opensBlock(op)) open.push_back({&instruction});
    if (op == Op::Barrier) {
      for (Block& block : open) block.hasBarrier = true;
      deciding.insert(deciding.end(), open[0].exits.begin(), open[0].exits.end());
    }
    if (op == Op::Break || op == Op::Return) {
      size_t left = op == Op::Break ? open.size() - 1 : 0;
      while (left > 0 && open[left].opening->op != Op::Loop) --left;
      for (size_t inner = left + 1; inner < open.size(); ++inner)
        open[left].exits.push_back(open[inner].opening);
    }
    if (op != Op::End) continue;
    if (const Block& block = open.back(); block.hasBarrier) {
      deciding.push_back(block.opening);
      deciding.insert(deciding.end(), block.exits.begin(), block.exits.end());
    }
    open.pop_back();
  }
  std::erase_if(deciding, [&](const Instruction* branch) {
    return branch->operands.empty() || isUniform[branch->operands[0].index];
  });
  return {deciding.begin(), deciding.end()};
}

}  // namespace kiln::webgpu
