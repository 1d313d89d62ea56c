#include "screen.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "simulation.h"

namespace {

namespace aot = kiln::aot;

/// Calls a function that gives a count and then a list.
template <typename Item, typename Function, typename... Arguments>
std::vector<Item> listOf(Function function, Arguments... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  function(arguments..., &count, items.data());
  return items;
}

/// kiln's own instance and device cannot present. So the application makes them, and kiln adopts them.
class Screen {
 public:
  Screen(const kiln_vulkan_device& gpu, const Window& window) : vulkan_(gpu) {
    const VkPhysicalDeviceProperties wanted = propertiesOf(gpu.physical_device);
    makeInstance(window.extensions);
    check(window.makeSurface(vulkan_.instance, &surface_));
    cleanups_.emplace_back([this] { VK(DestroySurfaceKHR)(vulkan_.instance, surface_, nullptr); });
    findQueue(wanted);
    makeDevice();
  }

  const aot::Device& device() const { return *device_; }

  /// A frame is left out if the window is hidden, or has changed its size unannounced.
  void show(const Scene& scene, VkExtent2D size) {
    if (size.width == 0 || size.height == 0) return;
    if (!renderer_ || size.width != size_.width || size.height != size_.height) makeSwapchain(size);
    uint32_t image = 0;
    VkResult result =
        VK(AcquireNextImageKHR)(vulkan_.device, swapchain_, UINT64_MAX, VK_NULL_HANDLE, acquired_, &image);
    if (result >= VK_SUCCESS) {
      check(VK(WaitForFences)(vulkan_.device, 1, &acquired_, VK_TRUE, UINT64_MAX));
      check(VK(ResetFences)(vulkan_.device, 1, &acquired_));
      renderer_->draw(scene, image);
      const VkPresentInfoKHR info{.sType = VK_STRUCTURE_TYPE_PRESENT_INFO_KHR,
                                  .swapchainCount = 1,
                                  .pSwapchains = &swapchain_,
                                  .pImageIndices = &image};
      result = VK(QueuePresentKHR)(vulkan_.queue, &info);
    }
    result == VK_ERROR_OUT_OF_DATE_KHR ? renderer_.reset() : check(result);
  }

 private:
  VkPhysicalDeviceProperties propertiesOf(VkPhysicalDevice gpu) const {
    VkPhysicalDeviceProperties properties{};
    VK(GetPhysicalDeviceProperties)(gpu, &properties);
    return properties;
  }

  static std::runtime_error cannotPresent() {
    return std::runtime_error(
        "no installed driver can show this device's pictures in the window; install one, or point "
        "VK_DRIVER_FILES at "
        "one");
  }

  void makeInstance(const std::vector<const char*>& extensions) {
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                        .apiVersion = VK_API_VERSION_1_1};
    const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                    .pApplicationInfo = &application,
                                    .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                    .ppEnabledExtensionNames = extensions.data()};
    vulkan_.instance = VK_NULL_HANDLE;
    if (extensions.empty() || VK(CreateInstance)(&info, nullptr, &vulkan_.instance) != VK_SUCCESS)
      throw cannotPresent();
    cleanups_.emplace_back([this] { VK(DestroyInstance)(vulkan_.instance, nullptr); });
  }

  void findQueue(const VkPhysicalDeviceProperties& wanted) {
    for (VkPhysicalDevice gpu : listOf<VkPhysicalDevice>(VK(EnumeratePhysicalDevices), vulkan_.instance)) {
      const VkPhysicalDeviceProperties properties = propertiesOf(gpu);
      if (properties.vendorID != wanted.vendorID || properties.deviceID != wanted.deviceID) continue;
      const auto families = listOf<VkQueueFamilyProperties>(VK(GetPhysicalDeviceQueueFamilyProperties), gpu);
      for (uint32_t family = 0; family < families.size(); ++family) {
        constexpr VkQueueFlags both = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT;
        VkBool32 presents = VK_FALSE;
        check(VK(GetPhysicalDeviceSurfaceSupportKHR)(gpu, family, surface_, &presents));
        if (presents == VK_FALSE || (families[family].queueFlags & both) != both) continue;
        vulkan_.physical_device = gpu;
        vulkan_.queue_family = family;
        return;
      }
    }
    throw cannotPresent();
  }

  void makeDevice() {
    const float priority = 1;
    const char* extension = VK_KHR_SWAPCHAIN_EXTENSION_NAME;
    const VkDeviceQueueCreateInfo queue{
        VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, vulkan_.queue_family, 1, &priority};
    const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = 1,
                                  .ppEnabledExtensionNames = &extension};
    check(VK(CreateDevice)(vulkan_.physical_device, &info, nullptr, &vulkan_.device));
    cleanups_.emplace_back([this] {
      VK(DeviceWaitIdle)(vulkan_.device);
      VK(DestroySwapchainKHR)(vulkan_.device, swapchain_, nullptr);
      VK(DestroyFence)(vulkan_.device, acquired_, nullptr);
      VK(DestroyDevice)(vulkan_.device, nullptr);
    });
    VK(GetDeviceQueue)(vulkan_.device, vulkan_.queue_family, 0, &vulkan_.queue);
    const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    check(VK(CreateFence)(vulkan_.device, &fence, nullptr, &acquired_));
    kiln_device* adopted = nullptr;
    aot::check(kiln_device_adopt(&vulkan_, &info, &adopted));
    device_.emplace(adopted);
  }

  void makeSwapchain(VkExtent2D size) {
    check(VK(QueueWaitIdle)(vulkan_.queue));
    renderer_.reset();
    VK(DestroySwapchainKHR)(vulkan_.device, std::exchange(swapchain_, VK_NULL_HANDLE), nullptr);

    const auto formats =
        listOf<VkSurfaceFormatKHR>(VK(GetPhysicalDeviceSurfaceFormatsKHR), vulkan_.physical_device, surface_);
    const auto srgb = std::ranges::find_if(formats, [](const VkSurfaceFormatKHR& each) {
      return each.format == VK_FORMAT_B8G8R8A8_SRGB || each.format == VK_FORMAT_R8G8B8A8_SRGB;
    });
    const VkSurfaceFormatKHR format = srgb == formats.end() ? formats.at(0) : *srgb;
    VkSurfaceCapabilitiesKHR offer{.currentTransform = VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR};
    check(VK(GetPhysicalDeviceSurfaceCapabilitiesKHR)(vulkan_.physical_device, surface_, &offer));
    const VkExtent2D extent = offer.currentExtent.width == UINT32_MAX ? size : offer.currentExtent;
    const VkSwapchainCreateInfoKHR info{
        .sType = VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR,
        .surface = surface_,
        .minImageCount = offer.minImageCount,
        .imageFormat = format.format,
        .imageColorSpace = format.colorSpace,
        .imageExtent = extent,
        .imageArrayLayers = 1,
        .imageUsage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT,
        .preTransform = VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR,
        .compositeAlpha = (offer.supportedCompositeAlpha & VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR) != 0
                              ? VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR
                              : VK_COMPOSITE_ALPHA_INHERIT_BIT_KHR,
        .presentMode = VK_PRESENT_MODE_FIFO_KHR,
        .clipped = VK_TRUE};
    check(VK(CreateSwapchainKHR)(vulkan_.device, &info, nullptr, &swapchain_));
    renderer_.emplace(vulkan_, extent, format.format,
                      listOf<VkImage>(VK(GetSwapchainImagesKHR), vulkan_.device, swapchain_));
    size_ = size;
  }

  kiln_vulkan_device vulkan_;
  VkSurfaceKHR surface_ = VK_NULL_HANDLE;
  VkSwapchainKHR swapchain_ = VK_NULL_HANDLE;
  VkFence acquired_ = VK_NULL_HANDLE;
  VkExtent2D size_{};
  Cleanups cleanups_;
  std::optional<aot::Device> device_;
  std::optional<Renderer> renderer_;
};

}  // namespace

kiln_vulkan_device findGpu(size_t index) {
  kiln_vulkan_device gpu{};
  aot::check(kiln_device_export(aot::Device::open(index).get(), &gpu));
  return gpu;
}

void showSimulation(const kiln_vulkan_device& gpu, const Window& window, int frames) {
  constexpr std::chrono::microseconds frameTime(1'000'000 / Simulation::framesPerSecond);
  Screen screen(gpu, window);
  Simulation simulation(screen.device());
  for (int frame = 0; frame < frames; ++frame) {
    const auto start = std::chrono::steady_clock::now();
    const std::optional<VkExtent2D> size = window.poll();
    if (!size) return;
    simulation.advance();
    screen.show(simulation.scene(), *size);
    std::this_thread::sleep_until(start + frameTime);
  }
}
