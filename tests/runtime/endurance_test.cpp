// Threads, leaks and failures.
#include <atomic>
#include <functional>
#include <optional>
#include <thread>

#include <doctest/doctest.h>

#include "application.h"

namespace {

constexpr int64_t imageShape[] = {1, 1, 8, 8};

kiln_tensor imageOf(int64_t digit) {
  return {"image", KILN_FLOAT32, 4, imageShape, &images()[64 * digit], 256};
}

/// Uses every kind of handle. Returns whether the answers were right.
bool loadRunAndFree(const aot::Device& device, const std::string& path, int digit) {
  const aot::Module module(device, path);
  const aot::Stream stream(device);
  std::vector<int32_t> levels;
  for (int i = 0; i < 64; ++i) levels.push_back(static_cast<int32_t>(images()[64 * digit + i] * 16));
  const aot::Function graph = aot::Function::graph(device, "outer");
  graph.add(module.function("twice"), {aot::Ndarray(device, KILN_FLOAT32, {3}), 1.0F});
  stream.launch(module.function("read_digits"), {aot::Ndarray(device, levels, {1, 8, 8}), 1.0F / 16});
  stream.launch(graph);
  const aot::Context context(module);
  return aot::elementsOf<int32_t>(stream.result())[0] == digit &&
         module.field("images_read").read<int32_t>()[0] == 1 &&
         aot::elementsOf<int64_t>(context.run({imageOf(digit)})[0])[0] == digit;
}

/// Fails each allocation of `work` in turn, until it has none left to fail. Returns how many there were.
int64_t failEach(int64_t& countdown, int64_t stride, const std::function<bool()>& work) {
  for (int64_t failing = 0;; failing += stride) {
    bool isRight = false;
    kiln_status status = KILN_OK;
    countdown = failing;
    try {
      isRight = work();
    } catch (const aot::Error& error) {
      status = error.status();
    } catch (const std::bad_alloc&) {
      status = KILN_ERROR_RESOURCE;  // in this file, or in the wrapper
    }
    const bool hasFailed = std::exchange(countdown, -1) < 0;
    INFO("allocation ", failing, ": ", std::string(kiln_last_error()));
    REQUIRE(liveObjects() == 0);
    REQUIRE((isRight || (hasFailed && status == KILN_ERROR_RESOURCE)));
    if (!hasFailed) return failing;
  }
}

}  // namespace

TEST_CASE("threads share a device and a module") {
  const aot::Device device = aot::Device::open();
  const aot::Module module(device, bundlePath());
  const int runs = repeats(1000, 40);
  images();
  std::atomic<int> right = 0;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      const aot::Context context(module);
      const aot::Stream stream(device);
      const aot::Function digits = module.function("digits");
      for (int run = 0; run < runs; ++run) {
        const int64_t digit = (run + thread) % 10;
        if (thread % 2 == 0) stream.launch(digits, {imageOf(digit)});
        const kiln_tensor answer = thread % 2 == 0 ? stream.result() : context.run({imageOf(digit)})[0];
        right += aot::elementsOf<int64_t>(answer)[0] == digit ? 1 : 0;
      }
      right += loadRunAndFree(device, bundlePath(), thread) ? 1 : 0;
    });
  }
  threads.clear();
  CHECK(right == 8 * (runs + 1));
}

TEST_CASE("loading, running and freeing leak nothing") {
  const Application application;
  for (int cycle = 0; cycle < repeats(10000, 5); ++cycle) {
    REQUIRE(loadRunAndFree(application.adopt(), bundlePath(), cycle % 10));
    REQUIRE(liveObjects() == 0);
  }
}

TEST_CASE("a failed allocation is an error, and leaves nothing behind") {
  const Application application;
  const std::string path = bundlePath();
  images();
  const auto work = [&] { return loadRunAndFree(application.adopt(), path, 7); };
  CHECK(failEach(deviceAllocationsLeft, repeats(1, 3), work) > 50);
  CHECK(failEach(hostAllocationsLeft, repeats(1, 211), work) > 1000);
}

TEST_CASE("a context and a stream work again after a failed allocation") {
  const Application application;
  const aot::Device device = application.adopt();
  const aot::Module module(device, bundlePath());
  const aot::Function digits = module.function("digits");
  const std::vector<int64_t> all{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  constexpr int64_t shape[] = {10, 1, 8, 8};
  const kiln_tensor batch{"image", KILN_FLOAT32, 4, shape, images().data(), 2560};
  for (int64_t* countdown : {&deviceAllocationsLeft, &hostAllocationsLeft}) {
    for (int64_t failing = 0, left = -1; left < 0;
         failing += countdown == &hostAllocationsLeft ? repeats(1, 17) : 1) {
      const aot::Context context(module);
      const aot::Stream stream(device);
      context.run({imageOf(3)});
      stream.launch(digits, {batch});
      *countdown = failing;
      for (const kiln_status status :
           {kiln_context_run(context.get(), &batch, 1), kiln_stream_wait(stream.get())}) {
        if (status != KILN_OK) REQUIRE(status == KILN_ERROR_RESOURCE);
      }
      left = std::exchange(*countdown, -1);
      stream.launch(digits, {batch});
      REQUIRE(aot::elementsOf<int64_t>(stream.result()) == all);
      REQUIRE(aot::elementsOf<int64_t>(context.run({batch})[0]) == all);
    }
  }
}

TEST_CASE("handles may be freed while their work is running") {
  const Application application;
  std::optional<aot::Stream> stream;
  {
    const aot::Device device = application.adopt();
    stream.emplace(device).launch(aot::Module(device, bundlePath()).function("nested"),
                                  {aot::Ndarray(device, KILN_FLOAT32, {1000}), 20});
    stream->submit();
  }
  stream.reset();
  CHECK(liveObjects() == 0);
}

TEST_CASE("null handles and impossible sizes are errors") {
  const aot::Device device = aot::Device::open();
  const aot::Stream stream(device);
  const aot::Ndarray x(device, KILN_INT32, {2});
  const aot::Function add = aot::Module(device, bundlePath()).function("add");
  kiln_ndarray* ndarray = nullptr;
  kiln_function* function = nullptr;
  kiln_tensor tensor{};
  const kiln_argument empty[2] = {};
  const int64_t huge[] = {1 << 20, 1 << 20, -1};
  for (const kiln_status status :
       {kiln_device_open(0, nullptr),
        kiln_device_adopt(nullptr, nullptr, nullptr),
        kiln_device_export(nullptr, nullptr),
        kiln_device_lock_queue(nullptr),
        kiln_device_targets(0, nullptr),
        kiln_device_load_cache(device.get(), nullptr, nullptr),
        kiln_device_save_cache(nullptr, "x"),
        kiln_module_field(nullptr, 0, &ndarray),
        kiln_module_find_function(nullptr, "x", &function),
        kiln_function_signature(nullptr, nullptr),
        kiln_graph_create(device.get(), nullptr, &function),
        kiln_graph_add(nullptr, add.get(), nullptr, 0, 1),
        kiln_ndarray_create(nullptr, KILN_INT32, 0, nullptr, 0, &ndarray),
        kiln_ndarray_create(device.get(), KILN_INT32, 1, nullptr, 0, &ndarray),
        kiln_ndarray_create(device.get(), KILN_INT32, 0, nullptr, 7, &ndarray),
        kiln_ndarray_import(device.get(), nullptr, KILN_INT32, 0, nullptr, &ndarray),
        kiln_ndarray_read(x.get(), nullptr, 8),
        kiln_ndarray_write(nullptr, huge, 8),
        kiln_stream_create(nullptr, nullptr),
        kiln_stream_launch(stream.get(), nullptr, nullptr, 0),
        kiln_stream_launch(stream.get(), add.get(), nullptr, 2),
        kiln_stream_launch(stream.get(), add.get(), empty, 2),
        kiln_stream_record(stream.get(), nullptr),
        kiln_stream_wait(nullptr),
        kiln_stream_result(stream.get(), 0, 0, &tensor)}) {
    CHECK(status == KILN_ERROR_USAGE);
  }
  CHECK(kiln_ndarray_create(device.get(), KILN_INT32, 2, huge, 0, &ndarray) == KILN_ERROR_RESOURCE);
  CHECK(kiln_ndarray_create(device.get(), KILN_INT32, 3, huge, 0, &ndarray) == KILN_ERROR_INPUT);
  CHECK(kiln_ndarray_create(device.get(), 99, 0, nullptr, 0, &ndarray) == KILN_ERROR_INPUT);
  CHECK(kiln_ndarray_write(x.get(), huge, 12) == KILN_ERROR_INPUT);
  CHECK((ndarray == nullptr && function == nullptr));
  CHECK(kiln_module_function_count(nullptr) == 0);
}
