#include "backends/vulkan/device/kernels/float_controls.h"

#include <cstring>
#include <string_view>

namespace kiln::runtime::vulkan {
namespace {

// The runtime builds with Vulkan's headers alone, so these numbers come from the SPIR-V specification.
constexpr size_t headerWords = 5;
constexpr uint32_t opExtension = 10;
constexpr uint32_t opEntryPoint = 15;
constexpr uint32_t opExecutionMode = 16;
constexpr uint32_t opCapability = 17;
constexpr uint32_t preserveMode = 4461;
constexpr uint32_t preserveCapability = 4466;

void append(std::vector<uint32_t>& words, uint32_t opcode, const std::vector<uint32_t>& operands) {
  words.push_back(static_cast<uint32_t>(operands.size() + 1) << 16U | opcode);
  words.insert(words.end(), operands.begin(), operands.end());
}

std::vector<uint32_t> stringOperand(std::string_view text) {
  std::vector<uint32_t> words(text.size() / 4 + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

}  // namespace

void requestSpecialValues(std::vector<uint32_t>& module, const std::vector<uint32_t>& widths) {
  if (widths.empty() || module.size() < headerWords) return;
  std::vector<uint32_t> patched(module.begin(), module.begin() + headerWords);
  bool isDeclared = false;
  for (auto next = module.begin() + headerWords; next != module.end();) {
    const uint32_t opcode = *next & 0xffffU;
    const std::ptrdiff_t length = *next >> 16U;
    if (length == 0 || length > module.end() - next) return;
    // A module lists its capabilities, then its extensions, and later its entry point and that one's modes.
    if (opcode != opCapability && !isDeclared) {
      append(patched, opCapability, {preserveCapability});
      append(patched, opExtension, stringOperand("SPV_KHR_float_controls"));
      isDeclared = true;
    }
    patched.insert(patched.end(), next, next + length);
    if (opcode == opEntryPoint && length > 2) {
      for (const uint32_t width : widths) append(patched, opExecutionMode, {next[2], preserveMode, width});
    }
    next += length;
  }
  module = std::move(patched);
}

}  // namespace kiln::runtime::vulkan
