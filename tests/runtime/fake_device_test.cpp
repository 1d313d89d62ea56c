// Runs small plans through the C API on a device that only logs what it is asked to do. This file is the
// whole back end of its program, so it also proves that lib/runtime links without Vulkan.
#include <cstring>

#include <doctest/doctest.h>

#include "kiln/runtime.h"
#include "lib/runtime/device.h"

using namespace kiln;
using namespace kiln::runtime;

namespace {

DeviceInfo fakeInfo;
std::string calls;
/// Every int32 that is read back has this value.
constexpr int32_t readValue = 3;

void note(const std::string& call) { calls += (calls.empty() ? "" : " ") + call; }

struct FakeBuffer : DeviceBuffer {
  std::vector<char> storage;
};

struct FakePipeline : Pipeline {
  std::string name;
};

class FakeCommands : public Commands {
 public:
  void begin(void*) override {
    readBacks_.clear();
    note("begin");
  }
  void barrier() override { note("|"); }
  void copy(const Place&, const Place&) override { note("copy"); }
  void readBack(const Place&, const Place& to) override {
    readBacks_.push_back(to);
    note("read");
  }
  void zero(const Place&) override { note("zero"); }
  void dispatch(const Pipeline& pipeline, std::span<const Place>, std::span<const int64_t>,
                const std::vector<int64_t>& grid) override {
    note(static_cast<const FakePipeline&>(pipeline).name +
         (grid[0] > 1 ? "*" + std::to_string(grid[0]) : ""));
  }
  void end() override { note("end"); }
  void submit() override {
    isRunning_ = true;
    note("submit");
  }
  bool isDone() const override { return !isRunning_; }
  /// As on a device with asynchronous read-backs, the data arrives only here.
  void wait() override {
    if (!isRunning_) return;
    isRunning_ = false;
    for (const Place& place : readBacks_) std::memcpy(place.host(), &readValue, sizeof readValue);
    note("wait");
  }

 private:
  std::vector<Place> readBacks_;
  bool isRunning_ = false;
};

class FakeDevice : public Device {
 public:
  const DeviceInfo& info() const override { return fakeInfo; }
  std::unique_ptr<DeviceBuffer> allocate(int64_t bytes, Memory memory) const override {
    auto buffer = std::make_unique<FakeBuffer>();
    buffer->id = reinterpret_cast<uintptr_t>(buffer.get());
    buffer->bytes = bytes;
    buffer->storage.resize(bytes);
    buffer->isOnHost = memory == Memory::Host;
    if (buffer->isOnHost) buffer->mapped = buffer->storage.data();
    return buffer;
  }
  std::unique_ptr<Pipeline> compile(const KernelCode& kernel) const override {
    auto pipeline = std::make_unique<FakePipeline>();
    pipeline->name = kernel.schedule;
    return pipeline;
  }
  std::unique_ptr<Commands> createCommands() const override { return std::make_unique<FakeCommands>(); }
};

/// A model whose tensors are each one int32. Tensor 0 is its input, and the others are all outputs, so that
/// no two of them share memory.
class Model {
 public:
  Model(int64_t tensorCount, bool canReplay) {
    fakeInfo.canReplay = canReplay;
    plan_.tensorBytes.assign(tensorCount, 4);
    plan_.inputs.push_back({"x", ElementType::Int32, {}, 0});
    for (int64_t tensor = 1; tensor < tensorCount; ++tensor)
      plan_.outputs.push_back({"y" + std::to_string(tensor), ElementType::Int32, {}, tensor});
  }
  ~Model() { kiln_context_free(context_); }

  void dispatch(const std::string& name, int64_t from, int64_t to, const Expr& groups = 1) {
    plan_.steps.push_back({.reads = {{false, from, 0, 4}},
                           .writes = {{false, to, 0, 4}},
                           .kernel = std::ssize(bundle_.kernels),
                           .grid = {groups, 1, 1}});
    bundle_.kernels.push_back({.schedule = name, .bufferCount = 2});
  }

  Expr readSize(int64_t from) {
    const std::string name{lateMark, 'n'};
    plan_.steps.push_back({.kind = Step::Kind::Read, .reads = {{false, from, 0, 4}}, .names = {name}});
    return Expr::size(name);
  }

  /// Returns the calls that the device got.
  std::string run() {
    if (!context_) load();
    const int32_t x = 0;
    const kiln_tensor input{nullptr, KILN_INT32, 0, nullptr, &x, sizeof x};
    calls.clear();
    REQUIRE_MESSAGE(kiln_context_run(context_, &input, 1) == KILN_OK, std::string(kiln_last_error()));
    return calls;
  }

 private:
  void load() {
    bundle_.plans = {plan_};
    std::string bytes;
    writeBundle(bundle_, [&](std::string_view piece) { bytes += piece; });
    kiln_device* device = nullptr;
    kiln_module* module = nullptr;
    REQUIRE(kiln_device_open(0, &device) == KILN_OK);
    REQUIRE(kiln_module_load_memory(device, bytes.data(), bytes.size(), &module) == KILN_OK);
    REQUIRE(kiln_context_create(module, nullptr, &context_) == KILN_OK);
    kiln_module_free(module);
    kiln_device_free(device);
  }

  Bundle bundle_;
  Plan plan_;
  kiln_context* context_ = nullptr;
};

}  // namespace

size_t runtime::countDevices() { return 1; }
const DeviceInfo& runtime::describeDevice(size_t) { return fakeInfo; }
size_t runtime::firstDeviceFor(ShaderLanguage) { return 0; }
std::shared_ptr<const Device> runtime::openDevice(size_t) { return std::make_shared<const FakeDevice>(); }

TEST_CASE("a barrier separates dependent dispatches, and not independent ones") {
  Model model(4, true);
  model.dispatch("a", 0, 1);
  model.dispatch("b", 0, 2);  // shares only a tensor that both read
  model.dispatch("c", 1, 3);  // reads what a wrote
  model.dispatch("d", 2, 1);  // overwrites what c read
  model.dispatch("e", 2, 1);  // overwrites what d wrote
  CHECK(model.run() == "begin copy | a b | c | d | e | read read read end submit wait");
}

TEST_CASE("commands are replayed only on a device that can") {
  for (const bool canReplay : {false, true}) {
    Model model(2, canReplay);
    model.dispatch("a", 0, 1);
    const std::string recorded = "begin copy | a | read end submit wait";
    CHECK(model.run() == recorded);
    CHECK(model.run() == (canReplay ? "submit wait" : recorded));
  }
}

TEST_CASE("a data-dependent dimension is awaited before it is used, on every run") {
  Model model(2, true);
  model.dispatch("a", 0, 1);
  model.dispatch("b", 0, 1, model.readSize(1));
  for (int run = 0; run < 2; ++run)
    CHECK(model.run() == "begin copy | a | read end submit wait begin b*3 | read end submit wait");
}
