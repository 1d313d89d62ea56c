#include "backends/vulkan/printer/reflection.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <unordered_map>

#include <spirv-tools/libspirv.hpp>
#include <spirv/unified1/spirv.hpp>

#include "kiln/support/error.h"

namespace kiln::vulkan {
namespace {

using Words = std::vector<uint32_t>;
using Block = ShaderInterface::Block;

constexpr uint32_t minorVersionOfVulkan11 = 3;

Words wordsOf(const Buffer& spirv) {
  constexpr size_t headerBytes = 20;
  if (spirv.size() < headerBytes || spirv.size() % 4 != 0) throw InputError("it is not SPIR-V");
  Words words(spirv.size() / 4);
  std::memcpy(words.data(), spirv.data(), spirv.size());
  if (words[0] != spv::MagicNumber) throw InputError("it is not SPIR-V");
  return words;
}

uint32_t minorVersionOf(const Words& words) { return words[1] >> 8U & 0xffU; }

const char* featureFor(uint32_t capability) {
  using namespace spv;
  static const std::map<uint32_t, const char*> features{
      {CapabilityFloat16, "shaderFloat16"},
      {CapabilityFloat64, "shaderFloat64"},
      {CapabilityInt8, "shaderInt8"},
      {CapabilityInt16, "shaderInt16"},
      {CapabilityInt64, "shaderInt64"},
      {CapabilityInt64Atomics, "shaderBufferInt64Atomics"},
      {CapabilityGroupNonUniform, "subgroupBasic"},
      {CapabilityGroupNonUniformVote, "subgroupVote"},
      {CapabilityGroupNonUniformArithmetic, "subgroupArithmetic"},
      {CapabilityGroupNonUniformBallot, "subgroupBallot"},
      {CapabilityGroupNonUniformShuffle, "subgroupShuffle"},
      {CapabilityGroupNonUniformShuffleRelative, "subgroupShuffleRelative"},
      {CapabilityGroupNonUniformClustered, "subgroupClustered"},
      {CapabilityGroupNonUniformQuad, "subgroupQuad"},
      {CapabilityStorageBuffer8BitAccess, "storageBuffer8BitAccess"},
      {CapabilityStorageBuffer16BitAccess, "storageBuffer16BitAccess"},
      {CapabilityUniformAndStorageBuffer8BitAccess, "uniformAndStorageBuffer8BitAccess"},
      {CapabilityUniformAndStorageBuffer16BitAccess, "uniformAndStorageBuffer16BitAccess"},
      {CapabilityVariablePointers, "variablePointers"},
      {CapabilityVariablePointersStorageBuffer, "variablePointersStorageBuffer"},
      {CapabilityPhysicalStorageBufferAddresses, "bufferDeviceAddress"},
      {CapabilityCooperativeMatrixKHR, "cooperativeMatrix"},
      {CapabilityDotProduct, "shaderIntegerDotProduct"},
      {CapabilityDotProductInput4x8BitPacked, "shaderIntegerDotProduct"},
      {CapabilityVulkanMemoryModel, "vulkanMemoryModel"},
      {CapabilityAtomicFloat16AddEXT, "shaderBufferFloat16AtomicAdd"},
      {CapabilityAtomicFloat32AddEXT, "shaderBufferFloat32AtomicAdd"},
      {CapabilityAtomicFloat64AddEXT, "shaderBufferFloat64AtomicAdd"},
      {CapabilityAtomicFloat16MinMaxEXT, "shaderBufferFloat16AtomicMinMax"},
      {CapabilityAtomicFloat32MinMaxEXT, "shaderBufferFloat32AtomicMinMax"},
      {CapabilityAtomicFloat64MinMaxEXT, "shaderBufferFloat64AtomicMinMax"}};
  if (!features.contains(capability))
    throw InputError("it needs the SPIR-V capability ", capability, ", which kiln's runtime does not enable");
  return features.at(capability);
}

class Scanner {
 public:
  void visit(const spv_parsed_instruction_t& instruction) {
    const std::span<const uint32_t> words(instruction.words, instruction.num_words);
    if (instruction.opcode == spv::OpFunction) isInCode_ = true;
    if (isInCode_) return visitCode(instruction);
    if (instruction.result_id != 0) definitions_[instruction.result_id] = {words.begin(), words.end()};
    switch (instruction.opcode) {
      case spv::OpCapability:
        if (words[1] != spv::CapabilityShader && words[1] != spv::CapabilityMatrix)
          capabilities_.push_back(words[1]);
        break;
      case spv::OpExecutionMode:
        if (words[2] == spv::ExecutionModeLocalSize) workgroupSize_ = {words[3], words[4], words[5]};
        break;
      case spv::OpMemberName:
        memberNames_[{words[1], words[2]}] = reinterpret_cast<const char*>(&words[3]);
        break;
      case spv::OpDecorate: decorations_[{words[1], whole, words[2]}] = words.back(); break;
      case spv::OpMemberDecorate: decorations_[{words[1], words[2], words[3]}] = words.back(); break;
      case spv::OpVariable: roots_[instruction.result_id] = instruction.result_id; break;
      default: break;
    }
  }

  ShaderInterface finish() const {
    ShaderInterface result{{}, workgroupSize_, {}};
    std::map<std::string, int64_t>& limits = result.needs.limits;
    std::set<int64_t> bindings;  // several blocks may view one
    for (const auto& [variable, isWritten] : uses_) {
      const Words& definition = definitions_.at(variable);
      const uint32_t type = definitions_.at(definition[1])[3];
      const uint32_t storage = definition[3];
      if (storage == spv::StorageClassUniformConstant) throw InputError("it uses an image or a sampler");
      if (storage == spv::StorageClassWorkgroup) limits["maxComputeSharedMemorySize"] += sharedBytes(type);
      if (storage != spv::StorageClassUniform && storage != spv::StorageClassStorageBuffer &&
          storage != spv::StorageClassPushConstant) {
        continue;
      }
      const Block& block = result.blocks.emplace_back(describeBlock(variable, type, storage, isWritten));
      if (block.kind == Block::Kind::Storage && bindings.insert(block.binding).second)
        ++limits["maxPerStageDescriptorStorageBuffers"];
      if (block.kind == Block::Kind::PushConstants) limits["maxPushConstantsSize"] = block.bytes;
    }
    limits["maxComputeWorkGroupInvocations"] = workgroupSize_[0] * workgroupSize_[1] * workgroupSize_[2];
    if (workgroupSize_[2] > 1) limits["maxComputeWorkGroupSize[2]"] = workgroupSize_[2];
    for (const uint32_t capability : capabilities_) result.needs.features.insert(featureFor(capability));
    return result;
  }

 private:
  static constexpr uint32_t whole = UINT32_MAX;

  /// A variable counts as written unless every pointer into it is only loaded from.
  void visitCode(const spv_parsed_instruction_t& instruction) {
    const bool derives =
        instruction.opcode == spv::OpAccessChain || instruction.opcode == spv::OpInBoundsAccessChain;
    const bool reads =
        derives || instruction.opcode == spv::OpLoad || instruction.opcode == spv::OpArrayLength;
    for (const spv_parsed_operand_t& operand : std::span(instruction.operands, instruction.num_operands)) {
      const auto found =
          operand.type == SPV_OPERAND_TYPE_ID ? roots_.find(instruction.words[operand.offset]) : roots_.end();
      if (found == roots_.end()) continue;
      const uint32_t variable = found->second;
      uses_[variable] = uses_[variable] || !reads;
      if (derives) roots_[instruction.result_id] = variable;
    }
  }

  std::optional<uint32_t> decoration(uint32_t target, uint32_t member, spv::Decoration kind) const {
    const auto found = decorations_.find({target, member, kind});
    return found == decorations_.end() ? std::nullopt : std::optional(found->second);
  }

  static uint32_t opcodeOf(const Words& definition) { return definition[0] & spv::OpCodeMask; }

  /// Of a vector, a matrix or an array, and otherwise 0.
  int64_t lengthOf(const Words& type) const {
    if (opcodeOf(type) == spv::OpTypeVector || opcodeOf(type) == spv::OpTypeMatrix) return type[3];
    if (opcodeOf(type) != spv::OpTypeArray) return 0;
    const Words& length = definitions_.at(type[3]);
    if (opcodeOf(length) != spv::OpConstant && opcodeOf(length) != spv::OpSpecConstant)
      throw InputError("the length of an array is computed from specialisation constants; use a template");
    return length[3];
  }

  static std::optional<ElementType> scalarType(const Words& type) {
    if (opcodeOf(type) == spv::OpTypeFloat) return elementTypeNamed(concat("float", type[2]));
    if (opcodeOf(type) == spv::OpTypeInt)
      return elementTypeNamed(concat(type[3] != 0 ? "int" : "uint", type[2]));
    return std::nullopt;
  }

  /// A vector of three is taken to be padded to four, as it may be.
  int64_t sharedBytes(uint32_t id) const {
    const Words& type = definitions_.at(id);
    if (const int64_t length = lengthOf(type)) {
      const int64_t padded = opcodeOf(type) == spv::OpTypeVector && length == 3 ? 4 : length;
      return std::min<int64_t>(padded * sharedBytes(type[2]), INT32_MAX);
    }
    if (opcodeOf(type) != spv::OpTypeStruct) return byteSize(scalarType(type).value_or(ElementType::Uint32));
    int64_t bytes = 0;
    for (const uint32_t member : std::span(type).subspan(2)) bytes += sharedBytes(member);
    return bytes;
  }

  ShaderInterface::Member describeMember(uint32_t block, uint32_t index) const {
    constexpr int64_t mostElements = 4096;  // of a uniform buffer; a longer array is no argument
    const auto name = memberNames_.find({block, index});
    ShaderInterface::Member member{name == memberNames_.end() ? "" : name->second,
                                   std::nullopt,
                                   {decoration(block, index, spv::DecorationOffset).value_or(0)}};
    const auto addAxis = [&](int64_t length, int64_t stride) {
      std::vector<int64_t> offsets;
      for (const int64_t start : member.offsets) {
        for (int64_t i = 0; i < length && std::ssize(offsets) < mostElements; ++i)
          offsets.push_back(start + i * stride);
      }
      member.offsets = std::move(offsets);
    };
    const Words* type = &definitions_.at(definitions_.at(block)[2 + index]);
    for (; opcodeOf(*type) == spv::OpTypeArray; type = &definitions_.at((*type)[2]))
      addAxis(lengthOf(*type), decoration((*type)[1], whole, spv::DecorationArrayStride).value_or(0));
    const Words& column = opcodeOf(*type) == spv::OpTypeMatrix ? definitions_.at((*type)[2]) : *type;
    member.type = scalarType(opcodeOf(column) == spv::OpTypeVector ? definitions_.at(column[2]) : column);
    if (!member.type) return member;
    std::array<int64_t, 2> strides{byteSize(*member.type),
                                   decoration(block, index, spv::DecorationMatrixStride).value_or(0)};
    if (&column != type && decoration(block, index, spv::DecorationRowMajor))
      std::swap(strides[0], strides[1]);
    if (opcodeOf(column) == spv::OpTypeVector) addAxis(lengthOf(column), strides[0]);
    if (&column != type) addAxis(lengthOf(*type), strides[1]);
    return member;
  }

  Block describeBlock(uint32_t variable, uint32_t type, uint32_t storage, bool isWritten) const {
    if (opcodeOf(definitions_.at(type)) != spv::OpTypeStruct) throw InputError("it uses an array of buffers");
    if (const uint32_t set = decoration(variable, whole, spv::DecorationDescriptorSet).value_or(0); set != 0)
      throw InputError("it uses the descriptor set ", set, ", and kiln binds only set 0");
    Block block{storage == spv::StorageClassPushConstant ? Block::Kind::PushConstants
                : storage == spv::StorageClassUniform && !decoration(type, whole, spv::DecorationBufferBlock)
                    ? Block::Kind::Uniform
                    : Block::Kind::Storage,
                decoration(variable, whole, spv::DecorationBinding).value_or(0)};
    block.isWritten = isWritten && block.kind == Block::Kind::Storage;
    for (uint32_t index = 0; index + 2 < definitions_.at(type).size(); ++index) {
      const auto& [name, scalar, offsets] = block.members.emplace_back(describeMember(type, index));
      if (scalar) block.bytes = std::max(block.bytes, std::ranges::max(offsets) + byteSize(*scalar));
    }
    return block;
  }

  bool isInCode_ = false;
  std::array<int64_t, 3> workgroupSize_{1, 1, 1};
  Words capabilities_;
  std::unordered_map<uint32_t, Words> definitions_;
  std::map<std::pair<uint32_t, uint32_t>, std::string> memberNames_;
  std::map<std::array<uint32_t, 3>, uint32_t> decorations_;
  std::unordered_map<uint32_t, uint32_t> roots_;  ///< from a pointer to its global variable
  std::map<uint32_t, bool> uses_;                 ///< from a global variable to whether it is written
};

}  // namespace

ShaderInterface reflect(const Buffer& spirv) {
  const Words words = wordsOf(spirv);
  Scanner scanner;
  const auto visit = [](void* self, const spv_parsed_instruction_t* instruction) {
    static_cast<Scanner*>(self)->visit(*instruction);
    return SPV_SUCCESS;
  };
  const spvtools::Context context(SPV_ENV_UNIVERSAL_1_6);
  if (spvBinaryParse(context.CContext(), &scanner, words.data(), words.size(), nullptr, visit, nullptr) !=
      SPV_SUCCESS)
    throw InputError("it is not well-formed SPIR-V");
  ShaderInterface interface = scanner.finish();
  if (minorVersionOf(words) > minorVersionOfVulkan11)
    interface.needs.limits["spirvMinorVersion"] = minorVersionOf(words);
  return interface;
}

void validateSpirv(const Buffer& spirv) {
  const Words words = wordsOf(spirv);
  spvtools::SpirvTools tools(minorVersionOf(words) > minorVersionOfVulkan11 ? SPV_ENV_VULKAN_1_2
                                                                            : SPV_ENV_VULKAN_1_1);
  std::string complaint;
  tools.SetMessageConsumer([&](spv_message_level_t, const char*, const spv_position_t&, const char* message) {
    if (complaint.empty()) complaint = split(message, '\n')[0];
  });
  if (!tools.Validate(words)) throw InputError("it is not valid SPIR-V for Vulkan: ", complaint);
}

}  // namespace kiln::vulkan
