// Errors, devices, modules and contexts.
#include <algorithm>
#include <array>
#include <cstring>

#include "lib/runtime/api/handles.h"
#include "lib/support/error_context.h"

using namespace kiln;
using namespace kiln::runtime;

namespace {

// This is not a std::string, because reporting a failed allocation must not allocate.
thread_local std::array<char, 2048> lastError{};

kiln_module* load(const kiln_device& device, const Buffer& file) {
  const auto choose = [&](const std::vector<Bundle>& variants) {
    return bestVariant(variants, device.device->info());
  };
  return new kiln_module{{device.device, readVariant(file, choose)}};
}

/// A bundle for both APIs takes the first device that there is.
size_t deviceFor(const std::vector<Bundle>& variants) {
  const auto wgslCount = std::ranges::count_if(variants, &Bundle::isForWebGpu);
  if (wgslCount == 0) return firstDeviceFor(ShaderLanguage::Glsl);
  return wgslCount == std::ssize(variants) || countDevices() == 0 ? firstDeviceFor(ShaderLanguage::Wgsl) : 0;
}

const Plan& planNamed(const Module& module, const char* name) {
  std::vector<std::string> names;
  for (const Plan& plan : module.plans()) {
    if (!name || plan.name == name) return plan;
    names.push_back(plan.name);
  }
  if (!name)
    throw UsageError("the bundle has no model, but only kernels and graphs, which a stream launches");
  throw UsageError("the bundle has no model ", quote(name), ". ", suggestName(name, names));
}

const Library::Entries& entriesOf(const kiln_module& module, int32_t section) {
  if (section < KILN_METADATA || section > KILN_PROPERTIES)
    throw UsageError(section, " is not a kiln_section");
  return module.library.sections[section];
}

kiln_entry describeEntry(const Library::Entries::value_type& entry) {
  return {entry.first.c_str(), entry.second.c_str(), entry.second.size()};
}

}  // namespace

kiln_status runtime::fail(kiln_status status, const char* message) noexcept {
  const size_t length = std::min(std::strlen(message), lastError.size() - 1);
  std::memcpy(lastError.data(), message, length);
  lastError[length] = '\0';
  return status;
}

kiln_status runtime::failWithCurrentException() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return fail(static_cast<kiln_status>(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return fail(KILN_ERROR_RESOURCE, "out of memory");
  } catch (const std::exception& error) {
    return fail(KILN_ERROR_INTERNAL, error.what());
  } catch (...) {
    return fail(KILN_ERROR_INTERNAL, "the driver or a layer threw an exception");
  }
}

// NOLINTBEGIN(readability-identifier-naming): the C API's names
const char* kiln_last_error() { return lastError.data(); }

kiln_status kiln_device_count(size_t* count) {
  return guarded({count}, [&] { *count = countDevices(); });
}

kiln_status kiln_device_describe(size_t index, kiln_device_info* info) {
  return guarded({info}, [&] {
    const DeviceInfo& own = describeDevice(index);
    *info = {own.name.c_str(),
             own.kind,
             own.driver.c_str(),
             own.featureList.c_str(),
             static_cast<uint32_t>(own.offer.subgroupSize),
             own.isFallback ? 1 : 0};
  });
}

kiln_status kiln_device_targets(size_t index, const char** targets) {
  return guarded({targets}, [&] { *targets = describeDevice(index).targetList.c_str(); });
}

kiln_status kiln_device_for_target(const char* target, size_t* index) {
  return guarded({target, index}, [&] { *index = firstDeviceFor(targetNamed(target).language); });
}

kiln_status kiln_device_for_bundle(const char* path, size_t* index) {
  return guarded({path, index}, [&] {
    const Buffer file = Buffer::ofFile(path);
    *index = deviceFor(withContext(quote(path), [&] { return readHeadings(file); }));
  });
}

kiln_status kiln_device_for_bundle_memory(const void* data, size_t bytes, size_t* index) {
  return guarded({data, index}, [&] {
    *index = deviceFor(readHeadings(Buffer::borrowing({static_cast<const char*>(data), bytes})));
  });
}

kiln_status kiln_device_open(size_t index, kiln_device** device) {
  return guarded({device}, [&] { *device = new kiln_device{openDevice(index)}; });
}

void kiln_device_free(kiln_device* device) { release(device); }

kiln_status kiln_device_load_cache(kiln_device* device, const char* path, int32_t* was_used) {
  return guarded({device, path}, [&] {
    const bool wasUsed = device->device->loadCache(path);
    if (was_used) *was_used = wasUsed ? 1 : 0;
  });
}

kiln_status kiln_device_save_cache(kiln_device* device, const char* path) {
  return guarded({device, path}, [&] { device->device->saveCache(path); });
}

kiln_status kiln_module_load(kiln_device* device, const char* path, kiln_module** module) {
  return guarded({device, path, module}, [&] {
    const Buffer file = Buffer::ofFile(path);
    *module = withContext(quote(path), [&] { return load(*device, file); });
  });
}

kiln_status kiln_module_load_memory(kiln_device* device, const void* data, size_t bytes,
                                    kiln_module** module) {
  return guarded({device, data, module}, [&] {
    *module = load(*device, Buffer::borrowing({static_cast<const char*>(data), bytes}));
  });
}

void kiln_module_free(kiln_module* module) { release(module); }

size_t kiln_module_entry_count(const kiln_module* module, int32_t section) {
  size_t count = 0;
  guarded({module}, [&] { count = entriesOf(*module, section).size(); });
  return count;
}

kiln_status kiln_module_entry(const kiln_module* module, int32_t section, size_t index, kiln_entry* entry) {
  return guarded({module, entry},
                 [&] { *entry = describeEntry(itemAt(entriesOf(*module, section), index)); });
}

kiln_status kiln_module_find_entry(const kiln_module* module, int32_t section, const char* name,
                                   kiln_entry* entry) {
  return guarded({module, name, entry}, [&] {
    std::vector<std::string> names;
    for (const auto& candidate : entriesOf(*module, section)) {
      if (candidate.first == name) return void(*entry = describeEntry(candidate));
      names.push_back(candidate.first);
    }
    throw UsageError("the bundle has no ", std::array{"metadata", "blob", "property"}[section], ' ',
                     quote(name), ". ", suggestName(name, names));
  });
}

kiln_status kiln_context_create(kiln_module* module, const char* model, kiln_context** context) {
  return guarded({module, context}, [&] {
    *context = new kiln_context{{module->library.module, planNamed(*module->library.module, model)}};
  });
}

void kiln_context_free(kiln_context* context) { release(context); }

size_t kiln_context_input_count(const kiln_context* context) {
  return context ? context->context.plan().inputs.size() : 0;
}
size_t kiln_context_output_count(const kiln_context* context) {
  return context ? context->context.plan().outputs.size() : 0;
}
size_t kiln_context_step_count(const kiln_context* context) {
  return context ? context->context.plan().steps.size() : 0;
}
uint64_t kiln_context_device_bytes(const kiln_context* context) {
  return context ? context->context.deviceBytes() : 0;
}

kiln_status kiln_context_input(const kiln_context* context, size_t index, kiln_tensor* input) {
  return guarded({context, input}, [&] { *input = context->context.describeInput(index); });
}

kiln_status kiln_context_output(const kiln_context* context, size_t index, kiln_tensor* output) {
  return guarded({context, output}, [&] { *output = context->context.output(index); });
}

kiln_status kiln_context_run(kiln_context* context, const kiln_tensor* inputs, size_t count) {
  return guarded({context}, [&] {
    if (count > 0 && !inputs) throw UsageError("the inputs are NULL");
    context->context.run({inputs, count});
  });
}

kiln_status kiln_context_reset_state(kiln_context* context) {
  return guarded({context}, [&] { context->context.resetState(); });
}

size_t kiln_context_state_count(const kiln_context* context) {
  return context ? context->context.plan().states.size() : 0;
}

kiln_status kiln_context_read_state(kiln_context* context, size_t index, kiln_tensor* state) {
  return guarded({context, state}, [&] { *state = context->context.readState(index); });
}

kiln_status kiln_context_write_state(kiln_context* context, const kiln_tensor* states, size_t count) {
  return guarded({context}, [&] {
    if (count > 0 && !states) throw UsageError("the states are NULL");
    context->context.writeState({states, count});
  });
}

kiln_status kiln_context_truncate_state(kiln_context* context, int64_t length) {
  return guarded({context}, [&] { context->context.truncateState(length); });
}

void kiln_context_cancel(kiln_context* context) {
  if (context) context->context.cancel();
}

uint64_t kiln_context_recording_count(const kiln_context* context) {
  return context ? context->context.recordingCount() : 0;
}

kiln_status kiln_context_profile(kiln_context* context, double* milliseconds, size_t count) {
  return guarded({context}, [&] {
    const size_t steps = kiln_context_step_count(context);
    if (count != steps || (count > 0 && !milliseconds))
      throw UsageError("there must be room for exactly ", steps, " times");
    std::ranges::copy(context->context.profile(), milliseconds);
  });
}
// NOLINTEND(readability-identifier-naming)
