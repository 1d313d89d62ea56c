#include "lib/module/tasks.h"

#include <algorithm>

#include "kiln/support/error.h"

namespace kiln::module {

Task addTask(Bundle& bundle, const std::string& schedule, const Buffer& spirv,
             const vulkan::ShaderInterface& interface,
             const std::function<TaskBuffer(const Block&)>& bufferAt) {
  std::vector<Block> blocks = interface.blocks;
  // Two declarations may share a binding, to see one buffer as two types.
  for (Block& block : blocks) {
    block.isWritten = std::ranges::any_of(interface.blocks, [&](const Block& other) {
      return other.kind == block.kind && other.binding == block.binding && other.isWritten;
    });
  }
  std::ranges::stable_sort(blocks, {}, [](const Block& block) {
    return std::tuple(block.kind != Block::Kind::Uniform, block.isWritten, block.binding);
  });

  KernelCode code{.schedule = schedule, .binary = spirv};
  Task task{std::ssize(bundle.kernels)};
  for (const Block& block : blocks) {
    if (block.kind == Block::Kind::PushConstants) {
      code.sizeCount = (block.bytes + 3) / 4;
      continue;
    }
    const TaskBuffer buffer = bufferAt(block);
    if (std::ranges::count(code.bindings, block.binding) > 0) {
      if (code.hasUniform && code.bindings[0] == block.binding)
        throw InputError("a uniform block shares the binding ", block.binding, " with another block");
      continue;
    }
    code.hasUniform = code.hasUniform || block.kind == Block::Kind::Uniform;
    code.bindings.push_back(block.binding);
    (block.isWritten ? task.writes : task.reads).push_back(buffer);
  }
  code.bufferCount = std::ssize(code.bindings);
  bundle.kernels.push_back(std::move(code));
  bundle.needs.include(interface.needs);
  return task;
}

}  // namespace kiln::module
