#include "desktop_window.h"

#include "screen.h"
#include "vulkan_calls.h"

// GLFW declares its Vulkan functions only if Vulkan's header has come first.
#define GLFW_INCLUDE_NONE
#include <GLFW/glfw3.h>

void showInWindow(size_t device, int frames) {
  const kiln_vulkan_device gpu = findGpu(device);
  glfwInitVulkanLoader(gpu.get_instance_proc_addr);
  Cleanups cleanups;
  cleanups.emplace_back(glfwTerminate);
  GLFWwindow* handle = nullptr;
  if (glfwInit() == GLFW_TRUE) {
    glfwWindowHint(GLFW_CLIENT_API, GLFW_NO_API);
    handle = glfwCreateWindow(640, 480, "kiln: a soft ring", nullptr, nullptr);
  }
  if (const char* reason = ""; !handle) {
    glfwGetError(&reason);
    throw std::runtime_error(std::string("cannot open a window (") + (reason ? reason : "no reason given") +
                             "); leave --window out to write pictures");
  }

  uint32_t count = 0;
  const char** extensions = glfwGetRequiredInstanceExtensions(&count);
  const auto makeSurface = [&](VkInstance instance, VkSurfaceKHR* surface) {
    return glfwCreateWindowSurface(instance, handle, nullptr, surface);
  };
  const auto poll = [&]() -> std::optional<VkExtent2D> {
    glfwPollEvents();
    if (glfwWindowShouldClose(handle) == GLFW_TRUE || glfwGetKey(handle, GLFW_KEY_ESCAPE) == GLFW_PRESS)
      return std::nullopt;
    int width = 0;
    int height = 0;
    glfwGetFramebufferSize(handle, &width, &height);
    return VkExtent2D{static_cast<uint32_t>(width), static_cast<uint32_t>(height)};
  };
  glfwSetInputMode(handle, GLFW_STICKY_KEYS, GLFW_TRUE);  // A key may go down and up within one frame.
  showSimulation(gpu, {{extensions, extensions + count}, makeSurface, poll}, frames);
}
