// A soft ring falls on a floor. kiln runs the graph in module.yaml, and the application draws the very buffer
// that the graph has moved.
#include <png.h>

#include <filesystem>
#include <iostream>

#include <CLI/CLI.hpp>
#include <kiln/runtime.hpp>

#include "mesh.h"
#include "renderer.h"

namespace {

namespace aot = kiln::aot;

// An application would carry this as an asset.
constexpr unsigned char bundle[] = {
#include "module.kiln.inc"
};

constexpr float density = 1000;
constexpr float shearModulus = 1e5F;
constexpr float timeStep = 1.0F / 180;
constexpr int32_t stepsPerFrame = 6;
constexpr int32_t solverIterations = 10;

struct Options {
  int frames = 90;
  std::string folder = "frames";
  size_t device = 0;
  bool savesMeshes = false;
};

kiln_vulkan_buffer bufferOf(const aot::Ndarray& ndarray) {
  kiln_vulkan_buffer buffer{};
  aot::check(kiln_ndarray_export(ndarray.get(), &buffer));
  return buffer;
}

void savePicture(const void* pixels, const std::string& path) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = Renderer::width,
                  .height = Renderer::height,
                  .format = PNG_FORMAT_RGBA,
                  .flags = PNG_IMAGE_FLAG_FAST};
  if (png_image_write_to_file(&image, path.c_str(), 0, pixels, 0, nullptr) == 0)
    throw std::runtime_error("cannot write '" + path + "': " + image.message);
}

void simulate(const Options& options) {
  std::filesystem::create_directories(options.folder);
  const aot::Device device = aot::Device::open(options.device);
  const aot::Module module(device, bundle, sizeof bundle);
  const Mesh mesh = makeRing();
  const int64_t vertices = mesh.vertexCount();
  const aot::Ndarray x(device, mesh.positions, {vertices, 3});
  const aot::Ndarray v(device, KILN_FLOAT32, {vertices, 3});
  const aot::Ndarray cells(device, mesh.cells, {mesh.cellCount(), 4});
  const aot::Ndarray corners(device, mesh.corners.entries, {vertices, mesh.corners.width});
  const aot::Ndarray neighbours(device, mesh.neighbours.entries, {vertices, mesh.neighbours.width});
  const aot::Ndarray rest(device, KILN_FLOAT32, {mesh.cellCount(), 10});
  const aot::Ndarray mass(device, KILN_FLOAT32, {vertices});
  const aot::Ndarray matrix(device, KILN_FLOAT32, {vertices, mesh.neighbours.width});
  const aot::Ndarray triangles(device, mesh.surface, {std::ssize(mesh.surface)});
  const aot::Ndarray pixels(device, KILN_UINT8, {Renderer::height, Renderer::width, 4}, KILN_MEMORY_HOST);

  kiln_vulkan_device vulkan{};
  aot::check(kiln_device_export(device.get(), &vulkan));
  Renderer renderer(vulkan);
  const aot::Stream stream(device);
  const aot::Function advance = module.function("frame");
  const std::vector<float> gravity{0, -9.8F, 0};
  for (int frame = 0; frame < options.frames; ++frame) {
    if (frame == 0) {
      stream.launch(module.function("prepare"),
                    {x, cells, corners, neighbours, rest, mass, matrix, density, shearModulus, timeStep});
    } else {
      stream.launch(advance, {x, v, cells, corners, neighbours, rest, mass, matrix, gravity, shearModulus,
                              timeStep, stepsPerFrame, solverIterations});
    }
    // The queue's order, and the stream's barriers, are all that the drawing needs to see the new positions.
    stream.submit();
    renderer.draw(bufferOf(x), bufferOf(triangles), mesh.surface.size(), bufferOf(pixels));

    std::string number = std::to_string(frame);
    number.insert(0, number.size() < 4 ? 4 - number.size() : 0, '0');
    const std::string stem = std::filesystem::path(options.folder) / ("frame_" + number);
    savePicture(pixels.map(), stem + ".png");
    if (options.savesMeshes) saveMesh(mesh, x.read<float>(), stem + ".vtk");
  }
  std::cout << "wrote " << options.frames << " frames of " << mesh.cellCount() << " tetrahedra to "
            << options.folder << '\n';
}

int run(int count, char** words) {
  Options options;
  CLI::App app("Drops a soft ring on a floor, and draws it at 30 frames a second.");
  app.add_option("--frames", options.frames, "How many to write")
      ->capture_default_str()
      ->check(CLI::PositiveNumber.description(""));
  app.add_option("--output_dir", options.folder, "Where frame_NNNN.png go")->capture_default_str();
  app.add_option("--device", options.device, "An index from `kiln devices`");
  app.add_flag("--save_meshes", options.savesMeshes, "Also write frame_NNNN.vtk");
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : KILN_ERROR_USAGE;
  }
  simulate(options);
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
