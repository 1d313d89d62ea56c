// WebGPU in a browser. bindings/javascript opens the device before the runtime starts. To wait, the runtime
// suspends its WebAssembly stack and lets the browser's event loop run.
#include <emscripten.h>

#include <cstdlib>

#include <emscripten/html5_webgpu.h>

#include "backends/webgpu/device/adapter.h"
#include "backends/webgpu/device/host.h"
#include "kiln/support/error.h"

// clang-format off
EM_JS_DEPS(kiln_webgpu, "$stringToNewUTF8,$UTF8ToString");
EM_JS(char*, adapterFact, (const char* key), { return stringToNewUTF8(String(Module['adapterFacts'][UTF8ToString(key)])); });
EM_ASYNC_JS(char*, takeError, (), { return stringToNewUTF8(await Module['takeError']()); });
EM_ASYNC_JS(void, awaitMapping, (), { await new Promise(resolve => { Module['onMapping'] = resolve; }); });
EM_JS(void, announceMapping, (), { Module['onMapping']?.(); });
// clang-format on

namespace kiln::runtime::webgpu {
namespace {

std::string taken(char* text) { return std::unique_ptr<char, void (*)(void*)>(text, std::free).get(); }

}  // namespace

const Api& api() {
  static const Api functions = [] {
    Api linked;
#define KILN_LINK(name) linked.name = name;
    KILN_WEBGPU_FUNCTIONS(KILN_LINK)
#undef KILN_LINK
    return linked;
  }();
  return functions;
}

const DeviceInfo& findAdapter() {
  const auto fact = [](const char* key) { return taken(adapterFact(key)); };
  const std::vector<std::string> features = split(fact("features"), ',');
  static const DeviceInfo info = describeAdapter({fact("name"),
                                                  "the browser's WebGPU",
                                                  fact("isFallback") == "true" ? "cpu" : "other",
                                                  {features.begin(), features.end()},
                                                  *parseInteger(fact("largestBuffer")),
                                                  *parseInteger(fact("largestBinding"))});
  return info;
}

Owned<WGPUDevice> requestDevice() { return Owned<WGPUDevice>(emscripten_webgpu_get_device()); }

Owned<WGPUComputePipeline> createPipeline(WGPUDevice device, WGPUPipelineLayout layout,
                                          const std::string& source) {
  const WGPUShaderModuleWGSLDescriptor text{{nullptr, WGPUSType_ShaderModuleWGSLDescriptor}, source.c_str()};
  const WGPUShaderModuleDescriptor shader{.nextInChain = &text.chain};
  const Owned<WGPUShaderModule> module(wgpuDeviceCreateShaderModule(device, &shader));
  const WGPUComputePipelineDescriptor pipeline{.layout = layout,
                                               .compute = {.module = module.get(), .entryPoint = "main"}};
  return Owned<WGPUComputePipeline>(wgpuDeviceCreateComputePipeline(device, &pipeline));
}

void check(const char* action) {
  const std::string error = taken(takeError());
  if (!error.empty()) throw ResourceError("cannot ", action, ": WebGPU says: ", error);
}

void startMapping(WGPUBuffer buffer, size_t bytes, std::atomic<Mapping>& state) {
  const auto receive = [](WGPUBufferMapAsyncStatus status, void* result) {
    *static_cast<std::atomic<Mapping>*>(result) =
        status == WGPUBufferMapAsyncStatus_Success ? Mapping::Mapped : Mapping::Failed;
    announceMapping();
  };
  wgpuBufferMapAsync(buffer, WGPUMapMode_Read, 0, bytes, receive, &state);
}

void poll(WGPUDevice /*device*/, bool waits) {
  if (waits) awaitMapping();
}

}  // namespace kiln::runtime::webgpu
