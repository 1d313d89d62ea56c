// The two functions that onnxruntime looks for in a plugin, and the factory that they hand over.
#include <algorithm>
#include <span>

#include "bindings/onnxruntime/provider.h"
#include "kiln/support/version.h"

namespace kiln::provider {
namespace {

/// kiln chooses its own Vulkan device. This finds the entry that is most like it in onnxruntime's list.
const OrtHardwareDevice* hardwareFor(std::span<const OrtHardwareDevice* const> devices) {
  kiln_device_info info{};
  const bool hasGpu = kiln_device_describe(0, &info) == KILN_OK && std::string_view(info.kind) != "cpu";
  const OrtHardwareDeviceType wanted = hasGpu ? OrtHardwareDeviceType_GPU : OrtHardwareDeviceType_CPU;
  const auto found = std::ranges::find(devices, wanted, Ort::GetApi().HardwareDevice_Type);
  return found == devices.end() ? devices[0] : *found;
}

/// Tensors are passed in the host's memory, so the provider has no allocator, transfer or stream of its own.
OrtEpFactory makeFactory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = ORT_API_VERSION;
  factory.GetName = [](const OrtEpFactory*) noexcept { return providerName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "kiln"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept -> const char* { return version; };
  factory.GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, size_t count,
                                   OrtEpDevice** offers, size_t room,
                                   size_t* offerCount) noexcept -> OrtStatus* {
    *offerCount = count > 0 && room > 0 ? 1 : 0;
    return guarded([&] {
      if (*offerCount > 0)
        Ort::ThrowOnError(
            Ort::GetEpApi().CreateEpDevice(self, hardwareFor({devices, count}), nullptr, nullptr, offers));
    });
  };
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                        size_t, const OrtSessionOptions* session, const OrtLogger* logger,
                        OrtEp** provider) noexcept {
    return guarded(
        [&] { *provider = std::make_unique<Provider>(Ort::ConstSessionOptions(session), logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept -> OrtStatus* {
    *allocator = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace kiln::provider

// NOLINTBEGIN(readability-identifier-naming): onnxruntime's names
extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* /*name*/,
                                                                       const OrtApiBase* base,
                                                                       const OrtLogger* /*logger*/,
                                                                       OrtEpFactory** factories, size_t room,
                                                                       size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (!api)
    return base->GetApi(1)->CreateStatus(ORT_EP_FAIL, "kiln's provider needs onnxruntime 1.24 or later");
  Ort::InitApi(api);
  static OrtEpFactory factory = kiln::provider::makeFactory();
  *count = std::min<size_t>(room, 1);
  if (room > 0) factories[0] = &factory;
  return nullptr;
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) {
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
