#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include <kiln/runtime_vulkan.h>

// The demo links no Vulkan loader, and uses the one that kiln found. This needs a member `vulkan_`.
#define VK(name) reinterpret_cast<PFN_vk##name>(vulkan_.get_instance_proc_addr(vulkan_.instance, "vk" #name))

inline void check(VkResult result) {
  if (result < VK_SUCCESS) throw std::runtime_error("drawing failed with VkResult " + std::to_string(result));
}

/// Runs its functions when it is destroyed, the last first.
struct Cleanups : std::vector<std::function<void()>> {
  Cleanups() = default;
  Cleanups(const Cleanups&) = delete;
  ~Cleanups() {
    for (; !empty(); pop_back()) back()();
  }
};
