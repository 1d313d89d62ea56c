// The FEM demo's window on Android. A thread shows the simulation for as long as the activity has a window.
#include <atomic>
#include <thread>

#include <android/log.h>
#include <android/native_activity.h>

#include "screen.h"

// This needs the types of Vulkan's main header.
#include <vulkan/vulkan_android.h>

static std::atomic<bool> isShown;
static std::thread painter;

static void paint(ANativeWindow* native) try {
  const kiln_vulkan_device gpu = findGpu(0);
  const auto makeSurface = [&](VkInstance instance, VkSurfaceKHR* surface) {
    const VkAndroidSurfaceCreateInfoKHR info{VK_STRUCTURE_TYPE_ANDROID_SURFACE_CREATE_INFO_KHR, nullptr, 0,
                                             native};
    const PFN_vkVoidFunction create = gpu.get_instance_proc_addr(instance, "vkCreateAndroidSurfaceKHR");
    return reinterpret_cast<PFN_vkCreateAndroidSurfaceKHR>(create)(instance, &info, nullptr, surface);
  };
  const auto poll = [&] {
    const VkExtent2D size{static_cast<uint32_t>(ANativeWindow_getWidth(native)),
                          static_cast<uint32_t>(ANativeWindow_getHeight(native))};
    return isShown ? std::optional(size) : std::nullopt;
  };
  showSimulation(gpu, {{"VK_KHR_surface", "VK_KHR_android_surface"}, makeSurface, poll}, INT32_MAX);
} catch (const std::exception& error) {
  __android_log_write(ANDROID_LOG_ERROR, "kiln", error.what());
}

void ANativeActivity_onCreate(ANativeActivity* activity, void* /*state*/, size_t /*stateBytes*/) {
  activity->callbacks->onNativeWindowCreated = [](ANativeActivity*, ANativeWindow* window) {
    isShown = true;
    painter = std::thread(paint, window);
  };
  activity->callbacks->onNativeWindowDestroyed = [](ANativeActivity*, ANativeWindow*) {
    isShown = false;
    painter.join();
  };
}
