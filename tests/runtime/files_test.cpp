// What the runtime asks of each system's files.
#include <filesystem>

#include <doctest/doctest.h>

#include "application.h"

namespace fs = std::filesystem;

namespace {

fs::path pathOf(const std::string& text) { return std::u8string(text.begin(), text.end()); }

}  // namespace

TEST_CASE("paths are UTF-8") {
  const aot::Device device = aot::Device::open();
  const std::string path = bundlePath("größe 模型");
  CHECK_THROWS_WITH(aot::Module(device, path), doctest::Contains("größe 模型"));
  fs::copy_file(pathOf(bundlePath()), pathOf(path));
  const aot::Module module(device, path);
  CHECK(fs::remove(pathOf(path)));
  CHECK(module.function("digits").signature().result_count == 2);
}

TEST_CASE("the pipeline cache is saved in a new folder, replaced and loaded") {
  const aot::Device device = aot::Device::open();
  const std::string folder = bundlePath("缓存");
  const std::string path = folder + "/pipelines.bin";
  int32_t wasUsed = 1;
  aot::check(kiln_device_load_cache(device.get(), path.c_str(), &wasUsed));
  CHECK(wasUsed == 0);
  for (int i = 0; i < 2; ++i) aot::check(kiln_device_save_cache(device.get(), path.c_str()));
  aot::check(kiln_device_load_cache(device.get(), path.c_str(), &wasUsed));
  CHECK(wasUsed == 1);
  CHECK(kiln_device_save_cache(device.get(), folder.c_str()) == KILN_ERROR_RESOURCE);
  CHECK(fs::remove_all(pathOf(folder)) == 2);
}
