// The demo for a desktop. It shows the simulation in a window, or writes its frames to files.
#include <png.h>

#include <filesystem>
#include <iostream>

#include <CLI/CLI.hpp>

#include "desktop_window.h"
#include "simulation.h"

namespace {

namespace aot = kiln::aot;

constexpr VkExtent2D size{640, 480};

struct Options {
  int frames = 90;
  std::string folder = "frames";
  size_t device = 0;
  bool savesMeshes = false;
};

void savePicture(const void* pixels, const std::string& path) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = size.width,
                  .height = size.height,
                  .format = PNG_FORMAT_RGBA,
                  .flags = PNG_IMAGE_FLAG_FAST};
  if (png_image_write_to_file(&image, path.c_str(), 0, pixels, 0, nullptr) == 0)
    throw std::runtime_error("cannot write '" + path + "': " + image.message);
}

void writeFrames(const Options& options) {
  std::filesystem::create_directories(options.folder);
  const aot::Device device = aot::Device::open(options.device);
  Simulation simulation(device);
  const aot::Ndarray pixels(device, KILN_UINT8, {size.height, size.width, 4}, KILN_MEMORY_HOST);
  kiln_vulkan_device vulkan{};
  aot::check(kiln_device_export(device.get(), &vulkan));
  Renderer renderer(vulkan, size, VK_FORMAT_R8G8B8A8_SRGB);
  for (int frame = 0; frame < options.frames; ++frame) {
    simulation.advance();
    renderer.drawOffScreen(simulation.scene(), bufferOf(pixels));

    std::string number = std::to_string(frame);
    number.insert(0, number.size() < 4 ? 4 - number.size() : 0, '0');
    const std::string stem = std::filesystem::path(options.folder) / ("frame_" + number);
    savePicture(pixels.map(), stem + ".png");
    if (options.savesMeshes) saveMesh(simulation.mesh(), simulation.readPositions(), stem + ".vtk");
  }
  std::cout << "wrote " << options.frames << " frames of " << simulation.mesh().cellCount()
            << " tetrahedra to " << options.folder << '\n';
}

int run(int count, char** words) {
  Options options;
  CLI::App app("Drops a soft ring on a floor, and draws it at 30 frames a second.");
  app.add_option("--frames", options.frames, "How many to write. A window has no limit unless this is given")
      ->capture_default_str()
      ->check(CLI::PositiveNumber.description(""));
  app.add_option("--output_dir", options.folder, "Where frame_NNNN.png go")->capture_default_str();
  app.add_option("--device", options.device, "An index from `kiln devices`");
  app.add_flag("--save_meshes", options.savesMeshes, "Also write frame_NNNN.vtk");
  const CLI::Option* window = app.add_flag("--window", "Show the frames in a window, and write none")
                                  ->excludes("--output_dir", "--save_meshes");
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : KILN_ERROR_USAGE;
  }
  if (window->empty()) {
    writeFrames(options);
  } else {
    showInWindow(options.device, app.count("--frames") > 0 ? options.frames : INT32_MAX);
  }
  return 0;
}

}  // namespace

int main(int count, char** words) {
  try {
    return run(count, words);
  } catch (const std::exception& error) {
    std::cerr << "kiln_fem_demo: " << error.what() << '\n';
    const auto* own = dynamic_cast<const aot::Error*>(&error);
    return own ? own->status() : KILN_ERROR_RESOURCE;
  }
}
