// The application's device, buffers and command buffers.
#include <algorithm>

#include <doctest/doctest.h>

#include "application.h"

using doctest::Contains;

namespace {

constexpr VkBufferUsageFlags copies = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
constexpr VkBufferUsageFlags storage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;

aot::Ndarray import(const aot::Device& device, const kiln_vulkan_buffer& buffer, const aot::Shape& shape) {
  kiln_ndarray* ndarray = nullptr;
  aot::check(kiln_ndarray_import(device.get(), &buffer, KILN_FLOAT32, shape.size(), shape.data(), &ndarray));
  return aot::Ndarray(ndarray);
}

}  // namespace

TEST_CASE("launches go between the application's own commands, on its own buffer") {
  Application application;
  const aot::Device device = application.adopt();
  const aot::Module module(device, bundlePath());
  const Application::Buffer own = application.makeBuffer(512, copies | storage);
  const Application::Buffer seen = application.makeBuffer(16, copies);
  const aot::Ndarray x = import(device, {own.handle, 256, 12, copies | storage}, {3});
  const aot::Ndarray total(device, KILN_FLOAT32, {4});
  kiln_vulkan_buffer exported{};
  aot::check(kiln_ndarray_export(total.get(), &exported));

  const aot::Stream stream(device);
  VkCommandBuffer commands = application.beginCommands();
  application.fill(commands, own.handle, 5);
  stream.launch(module.function("twice"), {x, 1.5F});
  stream.launch(module.function("add"), {{"amount", 2.0F}, {"x", total}});
  aot::check(kiln_stream_record(stream.get(), commands));
  application.copy(commands, exported, seen.handle);
  application.endCommands(commands);
  for (const float sum : {2.0F, 4.0F}) {
    application.run(commands);
    CHECK(std::vector(own.data + 63, own.data + 68) == std::vector<float>{5, 8, 8, 8, 5});
    CHECK(seen.data[3] == sum);
    CHECK(aot::elementsOf<float>(stream.result(1)) == std::vector{sum});
  }
}

TEST_CASE("a model takes an imported buffer, with or without device addresses") {
  for (const std::string target : {"portable", "cpu"}) {
    Application application(target == "cpu");
    const aot::Device device = application.adopt();
    const Application::Buffer own = application.makeBuffer(4096, copies | storage);
    const aot::Stream stream(device);
    for (const VkDeviceSize offset : {0, 4}) {
      std::ranges::copy(images(), own.data + offset / 4);
      stream.launch(aot::Module(device, bundlePath(target)).function("digits"),
                    {import(device, {own.handle, offset, 2560, copies | storage}, {10, 1, 8, 8})});
      CHECK(aot::elementsOf<int64_t>(stream.result()) == std::vector<int64_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
    }
  }
}

TEST_CASE("what the application's device and buffers lack is refused") {
  Application application;
  const aot::Device device = application.adopt();
  CHECK_THROWS_WITH(aot::Module(device, bundlePath("desktop")),
                    Contains("lacks shaderInt64; make it again with --target portable"));

  const aot::Function add = aot::Module(device, bundlePath()).function("add");
  const aot::Stream stream(device);
  const auto launchOn = [&](VkDeviceSize offset, VkDeviceSize bytes, VkBufferUsageFlags usage) {
    stream.launch(
        add, {import(device, {application.makeBuffer(64, usage).handle, offset, bytes, usage}, {4}), 1.0F});
    stream.wait();
  };
  CHECK_THROWS_WITH(launchOn(0, 16, copies), Contains("lacks the usage VK_BUFFER_USAGE_STORAGE_BUFFER_BIT"));
  CHECK_THROWS_WITH(launchOn(1, 16, storage), Contains("binds only at multiples of"));
  CHECK_THROWS_WITH(launchOn(0, 12, storage), Contains("needs 16 bytes"));
  CHECK_THROWS_WITH(launchOn(0, VK_WHOLE_SIZE, storage), Contains("VK_WHOLE_SIZE"));
  CHECK_NOTHROW(launchOn(0, 16, storage));

  stream.launch(aot::Module(device, bundlePath("waiting")).function("waiting"), {std::vector<float>{0, 1}});
  CHECK_THROWS_WITH(aot::check(kiln_stream_record(stream.get(), application.beginCommands())),
                    Contains("use kiln_stream_submit"));
}

TEST_CASE("the host uses a mapped ndarray in place") {
  const aot::Device device = aot::Device::open();
  const aot::Ndarray x(device, KILN_FLOAT32, {2}, KILN_MEMORY_HOST);
  auto* data = static_cast<float*>(x.map());
  data[1] = 4;
  const aot::Function graph = aot::Function::graph(device, "mine");
  graph.add(aot::Module(device, bundlePath()).function("add"), {x, aot::Argument::graphParameter("step")}, 3);
  const aot::Stream stream(device);
  stream.launch(graph, {{"step", 2.0F}});
  stream.wait();
  CHECK(std::vector(data, data + 2) == std::vector<float>{6, 10});
  CHECK_THROWS_WITH(aot::Ndarray(device, KILN_FLOAT32, {2}).map(), Contains("KILN_MEMORY_HOST"));
}
