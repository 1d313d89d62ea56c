// An application with a Vulkan device of its own, which can count and fail what kiln creates on it.
#pragma once

#include <string>

#include <kiln/runtime.hpp>
#include <kiln/runtime_vulkan.h>

namespace aot = kiln::aot;

/// From the environment, where the test that starts this program puts them.
std::string bundlePath(const std::string& target = "portable");
int repeats(int whenSlow, int whenQuick);
/// The example's ten images, one of each digit.
const std::vector<float>& images();

/// Of the calling thread. When one of these counts down to 0, that allocation fails.
extern thread_local int64_t deviceAllocationsLeft;
extern thread_local int64_t hostAllocationsLeft;
/// Vulkan objects that kiln has created on an application's device and not destroyed.
int64_t liveObjects();

class Application {
 public:
  /// With the features that the target cpu needs, or with none.
  explicit Application(bool hasFeatures = false);
  Application(const Application&) = delete;
  Application& operator=(const Application&) = delete;
  ~Application();

  aot::Device adopt() const;

  struct Buffer {
    VkBuffer handle;
    float* data;
  };
  Buffer makeBuffer(VkDeviceSize bytes, VkBufferUsageFlags usage);
  VkCommandBuffer beginCommands();
  void fill(VkCommandBuffer commands, VkBuffer buffer, float value) const;
  void copy(VkCommandBuffer commands, const kiln_vulkan_buffer& from, VkBuffer to) const;
  void endCommands(VkCommandBuffer commands) const;
  void run(VkCommandBuffer commands) const;

 private:
  kiln_vulkan_device vulkan_{};
  VkPhysicalDeviceFeatures features_{};
  VkPhysicalDeviceBufferDeviceAddressFeatures addresses_{};
  VkDeviceCreateInfo creation_{};
  VkCommandPool pool_ = VK_NULL_HANDLE;
  std::vector<std::pair<VkBuffer, VkDeviceMemory>> buffers_;
};
