#include "backends/vulkan/device/kernels/loop_watch.h"

#include <array>
#include <cstring>
#include <utility>

#include "kiln/support/error.h"
#include "kiln/support/scalar.h"
#include "lib/runtime/llvmpipe.h"

namespace kiln::runtime::vulkan {
namespace {

using Words = std::vector<uint32_t>;

/// The numbers that the SPIR-V specification gives to the instructions.
enum class Op : uint8_t {
  EntryPoint = 15,
  TypeVoid = 19,
  TypeBool = 20,
  TypeInt = 21,
  TypeStruct = 30,
  TypePointer = 32,
  TypeForwardPointer = 39,
  Constant = 43,
  Function = 54,
  FunctionEnd = 56,
  FunctionCall = 57,
  Variable = 59,
  Load = 61,
  Store = 62,
  AccessChain = 65,
  Decorate = 71,
  MemberDecorate = 72,
  IAdd = 128,
  INotEqual = 171,
  ULessThan = 176,
  Phi = 245,
  LoopMerge = 246,
  SelectionMerge = 247,
  Label = 248,
  Branch = 249,
  BranchConditional = 250,
  Return = 253,
};

void append(Words& words, Op op, std::initializer_list<uint32_t> operands) {
  words.push_back(static_cast<uint32_t>(operands.size() + 1) << 16U | static_cast<uint32_t>(op));
  words.insert(words.end(), operands);
}

/// Where things are in a module, as offsets of words, and the ids of the types that it has already.
struct Outline {
  size_t entryPoint = 0;
  size_t firstType = 0;
  size_t firstFunction = 0;
  size_t mainFunction = 0;
  uint32_t boolType = 0;
  uint32_t uintType = 0;
};

Outline outlineOf(const Words& module) {
  constexpr size_t headerWords = 5;
  Outline outline;
  for (size_t at = headerWords, length = 0; at < module.size(); at += length) {
    length = module[at] >> 16U;
    if (length == 0 || length > module.size() - at) throw InputError("a kernel is not SPIR-V");
    const uint32_t opcode = module[at] & 0xffffU;
    const auto is = [&](Op op, size_t least) {
      return opcode == static_cast<uint32_t>(op) && length >= least;
    };
    const bool isType = opcode >= static_cast<uint32_t>(Op::TypeVoid) &&
                        opcode <= static_cast<uint32_t>(Op::TypeForwardPointer);
    if (is(Op::EntryPoint, 4)) outline.entryPoint = at;
    if (isType && outline.firstType == 0) outline.firstType = at;
    if (is(Op::TypeBool, 2)) outline.boolType = module[at + 1];
    if (is(Op::TypeInt, 4) && module[at + 2] == 32 && module[at + 3] == 0) outline.uintType = module[at + 1];
    if (!is(Op::Function, 5)) continue;
    if (outline.firstFunction == 0) outline.firstFunction = at;
    if (module[at + 2] == module[outline.entryPoint + 2]) outline.mainFunction = at;
  }
  if (outline.entryPoint == 0 || outline.firstType < outline.entryPoint ||
      outline.firstFunction < outline.firstType || outline.mainFunction == 0)
    throw InputError("a kernel has no entry point");
  return outline;
}

}  // namespace

// The new entry point is: main(); i = 0; do { ++i; } while (i < trips); if (i != trips) flag = 1;
// `trips` is in the buffer, so that the driver cannot unroll the loop.
void LoopWatch::instrument(Words& module) {
  const Outline outline = outlineOf(module);
  const auto fresh = [&] { return module[3]++; };
  const uint32_t minorVersion = module[1] >> 8U & 0xffU;
  // Before SPIR-V 1.3, a storage buffer is a Uniform with the decoration BufferBlock.
  const uint32_t storage = minorVersion >= 3 ? 12 : 2;
  const uint32_t blockKind = minorVersion >= 3 ? 2 : 3;
  constexpr uint32_t bindingKind = 33, setKind = 34, offsetKind = 35;

  Words globals;
  const uint32_t boolType = outline.boolType != 0 ? outline.boolType : fresh();
  const uint32_t uintType = outline.uintType != 0 ? outline.uintType : fresh();
  const uint32_t block = fresh(), blockPointer = fresh(), wordPointer = fresh(), buffer = fresh();
  const uint32_t zero = fresh(), one = fresh();
  if (outline.boolType == 0) append(globals, Op::TypeBool, {boolType});
  if (outline.uintType == 0) append(globals, Op::TypeInt, {uintType, 32, 0});
  append(globals, Op::TypeStruct, {block, uintType, uintType});
  append(globals, Op::TypePointer, {blockPointer, storage, block});
  append(globals, Op::TypePointer, {wordPointer, storage, uintType});
  append(globals, Op::Variable, {blockPointer, buffer, storage});
  append(globals, Op::Constant, {uintType, zero, 0});
  append(globals, Op::Constant, {uintType, one, 1});

  Words decorations;
  append(decorations, Op::Decorate, {block, blockKind});
  append(decorations, Op::MemberDecorate, {block, 0, offsetKind, 0});
  append(decorations, Op::MemberDecorate, {block, 1, offsetKind, 4});
  append(decorations, Op::Decorate, {buffer, setKind, 1});
  append(decorations, Op::Decorate, {buffer, bindingKind, 0});

  // The new function takes over the id of the old, and with it the execution modes.
  const uint32_t voidType = module[outline.mainFunction + 1];
  const uint32_t oldMain = fresh(), start = fresh(), loop = fresh(), after = fresh(), raise = fresh();
  const uint32_t end = fresh(), flagAt = fresh(), tripsAt = fresh(), trips = fresh(), count = fresh();
  const uint32_t next = fresh(), goesOn = fresh(), isShort = fresh();
  const uint32_t entry = std::exchange(module[outline.mainFunction + 2], oldMain);
  append(module, Op::Function, {voidType, entry, 0, module[outline.mainFunction + 4]});
  append(module, Op::Label, {start});
  append(module, Op::FunctionCall, {voidType, fresh(), oldMain});
  append(module, Op::AccessChain, {wordPointer, flagAt, buffer, zero});
  append(module, Op::AccessChain, {wordPointer, tripsAt, buffer, one});
  append(module, Op::Load, {uintType, trips, tripsAt});
  append(module, Op::Branch, {loop});
  append(module, Op::Label, {loop});
  append(module, Op::Phi, {uintType, count, zero, start, next, loop});
  append(module, Op::IAdd, {uintType, next, count, one});
  append(module, Op::ULessThan, {boolType, goesOn, next, trips});
  append(module, Op::LoopMerge, {after, loop, 0});
  append(module, Op::BranchConditional, {goesOn, loop, after});
  append(module, Op::Label, {after});
  append(module, Op::INotEqual, {boolType, isShort, next, trips});
  append(module, Op::SelectionMerge, {end, 0});
  append(module, Op::BranchConditional, {isShort, raise, end});
  append(module, Op::Label, {raise});
  append(module, Op::Store, {flagAt, one});
  append(module, Op::Branch, {end});
  append(module, Op::Label, {end});
  append(module, Op::Return, {});
  append(module, Op::FunctionEnd, {});

  module.insert(module.begin() + outline.firstFunction, globals.begin(), globals.end());
  module.insert(module.begin() + outline.firstType, decorations.begin(), decorations.end());
  // From SPIR-V 1.4 on, an entry point lists every global that it uses.
  if (minorVersion >= 4) {
    module.insert(module.begin() + outline.entryPoint + (module[outline.entryPoint] >> 16U), buffer);
    module[outline.entryPoint] += 1U << 16U;
  }
}

LoopWatch::LoopWatch(const VulkanDevice& device) : device_(device), flag_(device, 8, Memory::Host) {
  constexpr std::array<uint32_t, 2> flagAndTrips{0, 3};
  std::memcpy(flag_.mapped, flagAndTrips.data(), sizeof flagAndTrips);
  const VulkanApi& api = device.api();
  constexpr VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
  const VkDescriptorSetLayoutBinding binding{0, type, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
  const VkDescriptorSetLayoutCreateInfo layout{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr,
                                               0, 1, &binding};
  layout_ = {device, api.vkCreateDescriptorSetLayout, api.vkDestroyDescriptorSetLayout, layout,
             "create a descriptor layout"};
  const VkDescriptorPoolSize size{type, 1};
  const VkDescriptorPoolCreateInfo pool{
      VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, 1, 1, &size};
  pool_ = {device, api.vkCreateDescriptorPool, api.vkDestroyDescriptorPool, pool, "create a descriptor pool"};
  const VkDescriptorSetAllocateInfo allocation{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                               pool_.get(), 1, &layout_.get()};
  vulkan::check(api.vkAllocateDescriptorSets(device.handle(), &allocation, &set_), "allocate descriptors");
  const VkDescriptorBufferInfo range{flag_.handle, 0, sizeof flagAndTrips};
  const VkWriteDescriptorSet write{
      VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, set_, 0, 0, 1, type, nullptr, &range, nullptr};
  api.vkUpdateDescriptorSets(device.handle(), 1, &write, 0, nullptr);
}

void LoopWatch::bind(VkCommandBuffer commands, VkPipelineLayout pipelineLayout) const {
  device_.api().vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelineLayout, 1, 1, &set_,
                                        0, nullptr);
}

void LoopWatch::check() const {
  if (loadScalar(ElementType::Uint32, flag_.mapped, 0).integer() == 0) return;
  throw loopCutShort(device_.adapter().identity.lavapipeRelease);
}

}  // namespace kiln::runtime::vulkan
