#include "backends/webgpu/device/device.h"

#include <utility>

#include "backends/webgpu/device/commands.h"
#include "kiln/support/error.h"
#include "lib/runtime/llvmpipe.h"

namespace kiln::runtime::webgpu {
namespace {

/// Each invocation fills one word, and keeps those of its bytes that are outside the copy.
constexpr std::string_view byteCopySource = R"(struct Arguments { source: u32, result: u32, count: u32 }
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> result: array<u32>;
@group(0) @binding(2) var<uniform> arguments: Arguments;
var<private> hiddenZero: u32;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  let word = arguments.result / 4u + id.x;
  if (4u * word >= arguments.result + arguments.count) { return; }
  var bits = result[word];
  for (var i = 0u; i < 4u; i++) {
    let number = 4u * word + i - arguments.result;
    let at = arguments.source + number;
    if (number < arguments.count) { bits = insertBits(bits, source[at / 4u] >> (8u * (at % 4u)), 8u * i, 8u); }
  }
  result[word] = bits;
}
)";

/// Old releases of llvmpipe give all the loops of a shader one budget of trips. This adds a last loop to
/// `main`, which ends early only if that budget has run out.
std::string withLoopWatch(std::string source, int64_t binding) {
  source.insert(std::min(source.rfind('}'), source.size()),
                "var trips = 0u; loop { trips++; if (trips >= hiddenZero + 2u) { break; } }\n"
                "if (trips != hiddenZero + 2u) { loopFlag = 1u; }\n");
  return concat(source, "@group(0) @binding(", binding, ") var<storage, read_write> loopFlag: u32;\n");
}

}  // namespace

WebGpuDevice::WebGpuDevice(const DeviceInfo& info)
    : info_(info),
      watchesLoops_(cutsLoopsShort(llvmpipeRelease(info))),
      handle_(requestDevice()),
      queue_(api().wgpuDeviceGetQueue(handle())),
      loopFlag_(createBuffer(bindingUnit)) {}

Owned<WGPUBuffer> WebGpuDevice::createBuffer(int64_t bytes, bool isForReadingBack) const {
  const uint64_t size = roundedUp(bytes, bindingUnit);
  if (size > info_.largestAllocation) {
    throw ResourceError("it needs a buffer of ", bytes, " bytes, and the device allows at most ",
                        info_.largestAllocation, "; use smaller inputs or weights");
  }
  WGPUBufferDescriptor descriptor{.usage = WGPUBufferUsage_CopyDst, .size = size};
  descriptor.usage |= isForReadingBack
                          ? WGPUBufferUsage_MapRead
                          : WGPUBufferUsage_CopySrc | WGPUBufferUsage_Storage | WGPUBufferUsage_Uniform;
  Owned<WGPUBuffer> buffer(api().wgpuDeviceCreateBuffer(handle(), &descriptor));
  check("allocate memory on the device");
  return buffer;
}

std::unique_ptr<DeviceBuffer> WebGpuDevice::allocate(int64_t bytes, Memory memory) const {
  auto buffer = std::make_unique<WebGpuBuffer>();
  buffer->handle = createBuffer(bytes);
  buffer->id = reinterpret_cast<uintptr_t>(buffer.get());
  buffer->bytes = bytes;
  if (memory == Memory::Host) {
    buffer->onHost.resize(roundedUp(bytes, bindingUnit));
    buffer->mapped = buffer->onHost.data();
    buffer->isOnHost = true;
  }
  return buffer;
}

std::unique_ptr<Pipeline> WebGpuDevice::compile(const KernelCode& kernel) const {
  if (kernel.language != ShaderLanguage::Wgsl || kernel.resultCount > kernel.bufferCount ||
      4 * kernel.sizeCount > WebGpuCommands::sizeSlotBytes)
    throw InputError("a kernel is not one for WebGPU; convert the model again with --target ",
                     info_.targetList);
  std::vector<WGPUBindGroupLayoutEntry> entries;
  const auto bind = [&](WGPUBufferBindingType type) {
    entries.push_back({.binding = static_cast<uint32_t>(entries.size()),
                       .visibility = WGPUShaderStage_Compute,
                       .buffer = {.type = type}});
  };
  for (int64_t i = 0; i < kernel.bufferCount; ++i) {
    bind(i == 0 && kernel.hasUniform                   ? WGPUBufferBindingType_Uniform
         : i < kernel.bufferCount - kernel.resultCount ? WGPUBufferBindingType_ReadOnlyStorage
                                                       : WGPUBufferBindingType_Storage);
  }
  if (kernel.sizeCount > 0) bind(WGPUBufferBindingType_Uniform);
  if (watchesLoops_) bind(WGPUBufferBindingType_Storage);

  auto pipeline = std::make_unique<WebGpuPipeline>();
  pipeline->sizeCount = kernel.sizeCount;
  pipeline->resultCount = kernel.resultCount;
  const WGPUBindGroupLayoutDescriptor group{.entryCount = entries.size(), .entries = entries.data()};
  WGPUBindGroupLayout groupLayout = api().wgpuDeviceCreateBindGroupLayout(handle(), &group);
  pipeline->layout.reset(groupLayout);
  const WGPUPipelineLayoutDescriptor groups{.bindGroupLayoutCount = 1, .bindGroupLayouts = &groupLayout};
  const Owned<WGPUPipelineLayout> layout(api().wgpuDeviceCreatePipelineLayout(handle(), &groups));

  const bool usesSecondForm = kernel.secondForm && kernel.secondForm->needs.lackingIn(info_.offer).empty();
  std::string source((usesSecondForm ? kernel.secondForm->binary : kernel.binary).view());
  if (watchesLoops_) source = withLoopWatch(std::move(source), std::ssize(entries) - 1);
  pipeline->handle = createPipeline(handle(), layout.get(), source);
  check("compile a kernel");
  return pipeline;
}

std::unique_ptr<Commands> WebGpuDevice::createCommands() const {
  return std::make_unique<WebGpuCommands>(*this);
}

const Pipeline& WebGpuDevice::byteCopier() const {
  const std::scoped_lock lock(mutex_);
  if (!byteCopier_) {
    byteCopier_ = compile({.schedule = "copy",
                           .bufferCount = 2,
                           .sizeCount = 3,
                           .binary = Buffer::borrowing(byteCopySource),
                           .language = ShaderLanguage::Wgsl,
                           .resultCount = 1});
  }
  return *byteCopier_;
}

}  // namespace kiln::runtime::webgpu
