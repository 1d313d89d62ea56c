// What a SPIR-V compute shader takes and needs. The only user of SPIRV-Tools.
#pragma once

#include "lib/bundle/bundle.h"

namespace kiln::vulkan {

struct ShaderInterface {
  /// Of a block. A vector, a matrix or an array has an offset for each element, row by row.
  struct Member {
    std::string name;
    std::optional<ElementType> type;  ///< nothing for a structure
    std::vector<int64_t> offsets;
  };
  struct Block {
    enum class Kind : uint8_t { Storage, Uniform, PushConstants };
    Kind kind = Kind::Storage;
    int64_t binding = 0;
    bool isWritten = false;
    std::vector<Member> members{};
    int64_t bytes = 0;  ///< up to the end of the last member that has a size
  };

  std::vector<Block> blocks;  ///< those that the code uses
  std::array<int64_t, 3> workgroupSize{1, 1, 1};
  DeviceNeeds needs;
};

/// Throws InputError for what the runtime cannot give a shader, such as an image.
ShaderInterface reflect(const Buffer& spirv);

/// For SPIR-V from elsewhere. Throws InputError.
void validateSpirv(const Buffer& spirv);

}  // namespace kiln::vulkan
