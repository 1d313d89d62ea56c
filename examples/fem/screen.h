// Shows the simulation through a swapchain. It knows nothing of the window system.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <kiln/runtime_vulkan.h>

/// What a window system supplies.
struct Window {
  /// The instance extensions that its surfaces need.
  std::vector<const char*> extensions;
  std::function<VkResult(VkInstance, VkSurfaceKHR*)> makeSurface;
  /// Handles events. Returns the window's size in pixels, or nothing once it has been closed.
  std::function<std::optional<VkExtent2D>()> poll;
};

/// The loader that kiln has found, and its instance and GPU with the number `index`. The device is closed.
kiln_vulkan_device findGpu(size_t index);
/// Runs until the window is closed, or for that many frames.
void showSimulation(const kiln_vulkan_device& gpu, const Window& window, int frames);
