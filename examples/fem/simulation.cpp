#include "simulation.h"

namespace {

// An application would carry this as an asset.
constexpr unsigned char bundle[] = {
#include "module.kiln.inc"
};

constexpr float density = 1000;
constexpr float shearModulus = 1e5F;
constexpr int32_t stepsPerFrame = 6;
constexpr float timeStep = 1.0F / (Simulation::framesPerSecond * stepsPerFrame);
constexpr int32_t solverIterations = 10;

}  // namespace

Simulation::Simulation(const kiln::aot::Device& device)
    : mesh_(makeRing()),
      module_(device, bundle, sizeof bundle),
      frame_(module_.function("frame")),
      x_(device, mesh_.positions, {mesh_.vertexCount(), 3}),
      v_(device, KILN_FLOAT32, {mesh_.vertexCount(), 3}),
      cells_(device, mesh_.cells, {mesh_.cellCount(), 4}),
      corners_(device, mesh_.corners.entries, {mesh_.vertexCount(), mesh_.corners.width}),
      neighbours_(device, mesh_.neighbours.entries, {mesh_.vertexCount(), mesh_.neighbours.width}),
      rest_(device, KILN_FLOAT32, {mesh_.cellCount(), 10}),
      mass_(device, KILN_FLOAT32, {mesh_.vertexCount()}),
      matrix_(device, KILN_FLOAT32, {mesh_.vertexCount(), mesh_.neighbours.width}),
      triangles_(device, mesh_.surface, {std::ssize(mesh_.surface)}),
      stream_(device) {}

void Simulation::advance() {
  const std::vector<float> gravity{0, -9.8F, 0};
  if (isPrepared_) {
    stream_.launch(frame_, {x_, v_, cells_, corners_, neighbours_, rest_, mass_, matrix_, gravity,
                            shearModulus, timeStep, stepsPerFrame, solverIterations});
  } else {
    stream_.launch(module_.function("prepare"), {x_, cells_, corners_, neighbours_, rest_, mass_, matrix_,
                                                 density, shearModulus, timeStep});
  }
  stream_.submit();
  isPrepared_ = true;
}

Scene Simulation::scene() const {
  return {bufferOf(x_), bufferOf(triangles_), static_cast<uint32_t>(mesh_.surface.size())};
}
