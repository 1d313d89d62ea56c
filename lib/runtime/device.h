// What the runtime needs from a device. A back end implements these classes, and backends/devices.cpp
// defines the functions at the end. Everything here reports failure by throwing Error.
#pragma once

#include <cmath>
#include <span>

#include "lib/bundle/bundle.h"

namespace kiln::runtime {

struct DeviceInfo {
  std::string name;
  std::string driver;
  const char* kind = "other";  ///< as in `kiln_device_info`
  DeviceNeeds offer;
  std::string featureList;
  std::string targetList;  ///< the fastest first
  /// What the driver lacks for a target's bundles, beyond what `offer` can express.
  std::map<std::string, std::string> lacksByTarget;
  uint64_t largestAllocation = 0;
  /// Operations that are sure to finish before the system takes the device for hung.
  double workPerSubmission = HUGE_VAL;
  bool sharesHostMemory = false;  ///< kernels reach the host's memory as quickly as their own
  bool canReplay = false;         ///< one recording may be submitted more than once
  /// A kernel may not read one part of a buffer and write another, so tensors do not share an arena.
  bool tracksWholeBuffers = false;
  bool hasTimestamps = false;
  bool isFallback = false;
  bool isAdopted = false;  ///< the application created it, and chose its features
};

/// Systems reset a GPU whose submission takes a second or two. This many operations take a few tenths of a
/// second on the slowest GPUs of that kind.
double safeWorkFor(std::string_view kind);

enum class Memory : uint8_t { Device, Host };

struct DeviceBuffer {
  virtual ~DeviceBuffer() = default;

  uint64_t id = 0;  ///< two imports of one application buffer have the same id
  int64_t bytes = 0;
  uint64_t address = 0;   ///< 0 if kernels cannot reach it by address
  bool canBind = true;    ///< as a kernel's storage buffer
  bool isOnHost = false;  ///< it was allocated as `Memory::Host`
  /// Set if it is on the host, and perhaps if the device shares the host's memory. Commands see what is here
  /// when they are submitted.
  char* mapped = nullptr;
};

/// A range of a buffer.
struct Place {
  const DeviceBuffer* buffer = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;

  char* host() const { return buffer->mapped + offset; }
  Place part(int64_t start, int64_t length) const { return {buffer, offset + start, length}; }
  /// A binding cannot be empty, and is rounded up to whole words because some drivers count in words.
  int64_t boundBytes() const { return bytes == 0 ? 8 : (bytes + 3) / 4 * 4; }
  bool overlaps(const Place& other) const {
    return buffer->id == other.buffer->id && offset < other.offset + other.boundBytes() &&
           other.offset < offset + boundBytes();
  }
  bool operator==(const Place&) const = default;
};

/// Throws ResourceError if the place is larger than the device can bind.
void checkBindable(const Place& place, int64_t largestRange);
/// Writes a size as the int32 that kernels take. Throws InputError if it does not fit.
void storeSize(int64_t size, char* destination);

/// A kernel's code, compiled for a device.
struct Pipeline {
  virtual ~Pipeline() = default;

  BufferAccess access = BufferAccess::Descriptors;
  int64_t sizeCount = 0;
};

/// A list of commands, used by one thread at a time. A submission runs after all earlier work on the device
/// and before all later work. Within it, only barriers order the commands.
class Commands {
 public:
  /// Waits for the last submission.
  virtual ~Commands() = default;

  /// Discards the last recording, which is not running. If `external` is not null, it is the application's
  /// own command buffer: the commands go there, and the application submits them.
  virtual void begin(void* external) = 0;
  virtual void barrier() = 0;
  virtual void copy(const Place& from, const Place& to) = 0;
  /// Begins a copy to host memory. The data is in `to.host()` only once `wait` has returned.
  virtual void readBack(const Place& from, const Place& to) { copy(from, to); }
  virtual void zero(const Place& place) = 0;
  virtual void dispatch(const Pipeline& pipeline, std::span<const Place> places,
                        std::span<const int64_t> sizes, const std::vector<int64_t>& grid) = 0;
  /// Lets the system run something else at this point, as it can between submissions. It orders nothing.
  virtual void cut() {}
  virtual void end() = 0;

  /// Starts the recording, and returns at once.
  virtual void submit() = 0;
  virtual bool isDone() const = 0;
  /// Does nothing if nothing is running.
  virtual void wait() = 0;

  /// Whether the recording holds so many of the driver's resources that it should be run now.
  virtual bool isFull() const { return false; }
  /// A device with timestamps records the times 0 and 1, and can give their difference after `wait`.
  virtual void timestamp(uint32_t /*index*/) {}
  virtual double elapsedMilliseconds() const { return 0; }
};

/// Any thread may use a device. It must outlive everything that it creates.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual std::unique_ptr<DeviceBuffer> allocate(int64_t bytes, Memory memory) const = 0;
  virtual std::unique_ptr<Pipeline> compile(const KernelCode& kernel) const = 0;
  virtual std::unique_ptr<Commands> createCommands() const = 0;

  /// The driver's compiled kernels, if it can keep them. Loading returns whether the file could be used.
  virtual bool loadCache(const std::string& /*path*/) const { return false; }
  virtual void saveCache(const std::string& /*path*/) const {}
};

/// Devices are numbered from the best to the worst. A description lasts as long as the process.
size_t countDevices();
const DeviceInfo& describeDevice(size_t index);
std::shared_ptr<const Device> openDevice(size_t index);
/// Throws Error, with a remedy, if the language is WGSL and there is no WebGPU device.
size_t firstDeviceFor(ShaderLanguage language);

}  // namespace kiln::runtime
