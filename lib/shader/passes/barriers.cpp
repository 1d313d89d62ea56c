#include <algorithm>

#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

/// The shared arrays that some code accesses, each with whether it is written.
using Accesses = std::map<int, bool>;

void noteAccesses(const Shader& shader, const Instruction& instruction, Accesses& accesses) {
  for (const Id operand : instruction.operands) {
    if (!operand || shader.code[operand.index].op != Op::Array) continue;
    const int array = shader.code[operand.index].number;
    if (shader.arrays[array].space == Array::Space::Shared)
      accesses[array] = accesses[array] || writesMemory(instruction.op);
  }
}

/// For each instruction that opens or ends a block, the place of the other.
std::map<int64_t, int64_t> matchBlocks(const Shader& shader) {
  std::map<int64_t, int64_t> partners;
  std::vector<int64_t> open;
  for (int64_t place = 0; place < std::ssize(shader.code); ++place) {
    if (opensBlock(shader.code[place].op)) open.push_back(place);
    if (shader.code[place].op != Op::End) continue;
    partners[partners[place] = open.back()] = place;
    open.pop_back();
  }
  return partners;
}

/// What may run between a barrier and the next one that is certain to run, looking forward or back.
Accesses accessesBeside(const Shader& shader, const std::map<int64_t, int64_t>& partners, int64_t barrier,
                        int64_t direction) {
  Accesses accesses;
  const auto noteBlock = [&](int64_t first, int64_t last) {
    for (int64_t place = first; place <= last; ++place) noteAccesses(shader, shader.code[place], accesses);
  };
  bool isInOtherBranch = false;
  for (int64_t place = barrier + direction; place >= 0 && place < std::ssize(shader.code);
       place += direction) {
    const Op op = shader.code[place].op;
    if (op == Op::Barrier && !isInOtherBranch) break;
    if (op == Op::Else) isInOtherBranch = true;
    noteAccesses(shader, shader.code[place], accesses);
    const auto partner = partners.find(place);
    if (partner == partners.end()) continue;
    const auto [first, last] = std::minmax(partner->first, partner->second);
    const bool enters = (partner->second > place) == (direction > 0);
    // A block that is entered may not run, so its barriers do not count. A loop that is left may run again.
    if (enters || shader.code[first].op == Op::Loop) noteBlock(first, last);
    if (enters) place = partner->second;
    isInOtherBranch = isInOtherBranch && enters;
  }
  return accesses;
}

}  // namespace

void removeNeedlessBarriers(Shader& shader) {
  const auto partners = matchBlocks(shader);
  for (int64_t place = 0; place < std::ssize(shader.code); ++place) {
    if (shader.code[place].op != Op::Barrier || shader.code[place].number == 1) continue;
    const Accesses after = accessesBeside(shader, partners, place, 1);
    const auto conflicts = [&](const auto& access) {
      return after.contains(access.first) && (access.second || after.at(access.first));
    };
    if (std::ranges::none_of(accessesBeside(shader, partners, place, -1), conflicts)) shader.code[place] = {};
  }
}

}  // namespace kiln::shader
