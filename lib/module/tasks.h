#pragma once

#include "backends/vulkan/printer/reflection.h"

namespace kiln::module {

using Block = vulkan::ShaderInterface::Block;

/// Adds a shader to the bundle, with what it needs of a device, and returns a task that runs it on no grid
/// yet. `bufferAt` says what each binding that the shader uses is, or throws.
Task addTask(Bundle& bundle, const std::string& schedule, const Buffer& spirv,
             const vulkan::ShaderInterface& interface,
             const std::function<TaskBuffer(const Block&)>& bufferAt);

}  // namespace kiln::module
