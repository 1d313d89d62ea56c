// A soft ring falls on a floor. kiln runs the graph in module.yaml, and leaves the positions on the device.
#pragma once

#include <kiln/runtime.hpp>

#include "mesh.h"
#include "renderer.h"

inline kiln_vulkan_buffer bufferOf(const kiln::aot::Ndarray& ndarray) {
  kiln_vulkan_buffer buffer{};
  kiln::aot::check(kiln_ndarray_export(ndarray.get(), &buffer));
  return buffer;
}

class Simulation {
 public:
  static constexpr int framesPerSecond = 30;

  explicit Simulation(const kiln::aot::Device& device);

  /// Starts the work of the next frame. The queue's order, and the stream's barriers, are all that a later
  /// drawing needs to see the new positions.
  void advance();
  /// The very buffers that the graph works on.
  Scene scene() const;
  const Mesh& mesh() const { return mesh_; }
  std::vector<float> readPositions() const { return x_.read<float>(); }

 private:
  Mesh mesh_;
  kiln::aot::Module module_;
  kiln::aot::Function frame_;
  kiln::aot::Ndarray x_, v_, cells_, corners_, neighbours_, rest_, mass_, matrix_, triangles_;
  kiln::aot::Stream stream_;
  bool isPrepared_ = false;
};
