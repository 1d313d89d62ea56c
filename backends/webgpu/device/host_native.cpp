// WebGPU through wgpu-native, which is opened only when a WebGPU device is asked for.
#include <wgpu.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "backends/webgpu/device/adapter.h"
#include "backends/webgpu/device/host.h"
#include "kiln/support/error.h"
#include "lib/runtime/system/system.h"

// clang-format off
#define KILN_NATIVE_FUNCTIONS(F) \
  F(wgpuAdapterGetInfo) F(wgpuAdapterGetLimits) F(wgpuAdapterHasFeature) F(wgpuAdapterInfoFreeMembers) \
  F(wgpuAdapterRequestDevice) F(wgpuBufferMapAsync) F(wgpuCreateInstance) F(wgpuDevicePoll) \
  F(wgpuGetVersion) F(wgpuInstanceRequestAdapter)
// clang-format on

namespace kiln::runtime::webgpu {
namespace {

struct NativeApi : Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare
#define KILN_DECLARE(name) decltype(&::name) name = nullptr;
  KILN_NATIVE_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

NativeApi loadApi() {
  const std::string name = libraryFileName("wgpu_native");
  void* library = openCompanionLibrary(name.c_str());
  if (!library) library = openLibrary(name.c_str());
  NativeApi loaded;
  bool isWhole = true;
#define KILN_LOAD(name)                                                              \
  loaded.name = reinterpret_cast<decltype(loaded.name)>(findSymbol(library, #name)); \
  isWhole = isWhole && loaded.name;
  KILN_WEBGPU_FUNCTIONS(KILN_LOAD)
  KILN_NATIVE_FUNCTIONS(KILN_LOAD)
#undef KILN_LOAD
  // The structures of webgpu.h change between releases.
  constexpr uint32_t release = 27;
  if (isWhole && loaded.wgpuGetVersion() >> 24U == release) return loaded;
  throw ResourceError("WebGPU needs ", name, " of wgpu-native ", release,
                      "; install it where the system looks for libraries (wgpu-native in conda-forge)");
}

const NativeApi& native() {
  static const NativeApi loaded = loadApi();
  return loaded;
}

std::string textOf(WGPUStringView text) {
  return !text.data ? "" : text.length == WGPU_STRLEN ? text.data : std::string(text.data, text.length);
}

/// wgpu-native reports an error on the thread that caused it, before the call returns.
thread_local std::string firstError;

void noteError(WGPUStringView message) {
  if (firstError.empty()) firstError = "WebGPU says: " + textOf(message);
}

WGPUInstanceBackend chosenBackends() {
  if (!isSetInEnvironment(webGpuBackendVariable)) return WGPUInstanceBackend_Primary;
  const std::map<std::string, WGPUInstanceBackend> backends{{"vulkan", WGPUInstanceBackend_Vulkan},
                                                            {"opengl", WGPUInstanceBackend_GL},
                                                            {"metal", WGPUInstanceBackend_Metal},
                                                            {"d3d12", WGPUInstanceBackend_DX12}};
  const std::string name = std::getenv(webGpuBackendVariable);
  if (const auto found = backends.find(lowerCase(name)); found != backends.end()) return found->second;
  throw UsageError(webGpuBackendVariable, " is ", quote(name), "; use vulkan, opengl, metal or d3d12");
}

/// The instance is never released, since devices may be opened until the process ends.
WGPUAdapter requestAdapter(WGPUInstanceBackend backends) {
  const WGPUInstanceExtras extras{.chain = {nullptr, static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                                  .backends = backends,
                                  .flags = WGPUInstanceFlag_DiscardHalLabels};
  const WGPUInstanceDescriptor instance{.nextInChain = &extras.chain};
  const WGPURequestAdapterOptions options{.featureLevel = WGPUFeatureLevel_Core,
                                          .powerPreference = WGPUPowerPreference_HighPerformance};
  WGPUAdapter adapter = nullptr;
  const auto receive = [](WGPURequestAdapterStatus, WGPUAdapter found, WGPUStringView, void* result, void*) {
    *static_cast<WGPUAdapter*>(result) = found;
  };
  native().wgpuInstanceRequestAdapter(
      native().wgpuCreateInstance(&instance), &options,
      {nullptr, WGPUCallbackMode_AllowSpontaneous, receive, static_cast<void*>(&adapter)});
  return adapter;
}

struct NativeAdapter {
  WGPUAdapter handle = nullptr;
  WGPULimits limits{};
  std::vector<WGPUFeatureName> features;
  DeviceInfo info;
};

AdapterFacts identityOf(WGPUAdapter adapter) {
  WGPUAdapterInfo info{.adapterType = WGPUAdapterType_Unknown};
  native().wgpuAdapterGetInfo(adapter, &info);
  const char* below = info.backendType == WGPUBackendType_Vulkan  ? "Vulkan"
                      : info.backendType == WGPUBackendType_Metal ? "Metal"
                      : info.backendType == WGPUBackendType_D3D12 ? "Direct3D 12"
                                                                  : "OpenGL";
  const AdapterFacts facts{concat(textOf(info.device), " through WebGPU"),
                           concat("wgpu-native over ", below, ", ", textOf(info.description)),
                           info.adapterType == WGPUAdapterType_DiscreteGPU     ? "discrete"
                           : info.adapterType == WGPUAdapterType_IntegratedGPU ? "integrated"
                           : info.adapterType == WGPUAdapterType_CPU           ? "cpu"
                                                                               : "other"};
  native().wgpuAdapterInfoFreeMembers(info);
  return facts;
}

NativeAdapter searchAdapter() {
  const WGPUInstanceBackend backends = chosenBackends();
  NativeAdapter adapter;
  adapter.handle = requestAdapter(backends);
  // wgpu-native cannot be handed a driver, so the loader is told of the built-in one while it looks again.
  const std::string lavapipe = companionPath("lavapipe.json");
  const bool fallsBack = !adapter.handle && !lavapipe.empty() && !areVulkanDriversChosen();
  if (fallsBack) {
    setInEnvironment("VK_DRIVER_FILES", lavapipe.c_str());
    adapter.handle = requestAdapter(backends);
    setInEnvironment("VK_DRIVER_FILES", nullptr);
  }
  if (!adapter.handle) {
    throw ResourceError("wgpu-native finds no device; install your GPU's driver, or set ",
                        webGpuBackendVariable,
                        " to one of vulkan, opengl, metal and d3d12 that this machine has");
  }

  AdapterFacts facts = identityOf(adapter.handle);
  facts.features = {wgslDotProductFeature};
  for (const auto& [feature, name] :
       {std::pair{WGPUFeatureName_ShaderF16, wgslHalfFeature},
        std::pair{static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup), "subgroupArithmetic"}}) {
    if (native().wgpuAdapterHasFeature(adapter.handle, feature) == 0) continue;
    adapter.features.push_back(feature);
    facts.features.insert(name);
  }
  native().wgpuAdapterGetLimits(adapter.handle, &adapter.limits);
  facts.largestBuffer = static_cast<int64_t>(std::min<uint64_t>(adapter.limits.maxBufferSize, INT64_MAX));
  facts.largestBinding = static_cast<int64_t>(adapter.limits.maxStorageBufferBindingSize);
  adapter.info = describeAdapter(facts);
  adapter.info.isFallback = fallsBack;
  return adapter;
}

const NativeAdapter& theAdapter() {
  static const NativeAdapter adapter = searchAdapter();
  return adapter;
}

}  // namespace

const Api& api() { return native(); }

const DeviceInfo& findAdapter() { return theAdapter().info; }

Owned<WGPUDevice> requestDevice() {
  noteOpenDevice();
  const NativeAdapter& adapter = theAdapter();
  // wgpu-native's own handlers would end the process.
  const auto note = [](const WGPUDevice*, auto /*kind*/, WGPUStringView message, void*, void*) {
    noteError(message);
  };
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = adapter.features.size(),
      .requiredFeatures = adapter.features.data(),
      .requiredLimits = &adapter.limits,
      .deviceLostCallbackInfo = {nullptr, WGPUCallbackMode_AllowSpontaneous, note},
      .uncapturedErrorCallbackInfo = {nullptr, note}};
  const auto receive = [](WGPURequestDeviceStatus, WGPUDevice made, WGPUStringView message, void* result,
                          void*) {
    if (!made) noteError(message);
    static_cast<Owned<WGPUDevice>*>(result)->reset(made);
  };
  Owned<WGPUDevice> device;
  native().wgpuAdapterRequestDevice(adapter.handle, &descriptor,
                                    {nullptr, WGPUCallbackMode_AllowSpontaneous, receive, &device});
  check("open the device");
  return device;
}

Owned<WGPUComputePipeline> createPipeline(WGPUDevice device, WGPUPipelineLayout layout,
                                          const std::string& source) {
  // wgpu-native has subgroups, but refuses the directive that the standard asks for.
  constexpr std::string_view directive = "enable subgroups;";
  std::string code = source;
  if (const size_t at = code.find(directive); at != std::string::npos) code.erase(at, directive.size());
  const WGPUShaderSourceWGSL text{{nullptr, WGPUSType_ShaderSourceWGSL}, {code.data(), code.size()}};
  const WGPUShaderModuleDescriptor shader{.nextInChain = &text.chain};
  const Owned<WGPUShaderModule> module(api().wgpuDeviceCreateShaderModule(device, &shader));
  const WGPUComputePipelineDescriptor pipeline{
      .layout = layout, .compute = {.module = module.get(), .entryPoint = {"main", WGPU_STRLEN}}};
  return Owned<WGPUComputePipeline>(api().wgpuDeviceCreateComputePipeline(device, &pipeline));
}

void check(const char* action) {
  if (!firstError.empty()) throw ResourceError("cannot ", action, ": ", std::exchange(firstError, {}));
}

void startMapping(WGPUBuffer buffer, size_t bytes, std::atomic<Mapping>& state) {
  const auto receive = [](WGPUMapAsyncStatus status, WGPUStringView, void* result, void*) {
    *static_cast<std::atomic<Mapping>*>(result) =
        status == WGPUMapAsyncStatus_Success ? Mapping::Mapped : Mapping::Failed;
  };
  native().wgpuBufferMapAsync(buffer, WGPUMapMode_Read, 0, bytes,
                              {nullptr, WGPUCallbackMode_AllowSpontaneous, receive, &state});
}

void poll(WGPUDevice device, bool waits) { native().wgpuDevicePoll(device, waits ? 1 : 0, nullptr); }

}  // namespace kiln::runtime::webgpu
