#include "mesh.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <map>
#include <numbers>
#include <stdexcept>

namespace {

// The ring is a lattice of boxes, bent until its ends meet.
constexpr int around = 36;
constexpr int across = 4;

int32_t vertexAt(const std::array<int, 3>& at) {
  return (at[0] % around * (across + 1) + at[1]) * (across + 1) + at[2];
}

std::array<double, 3> positionOf(int step, int row, int column) {
  constexpr double radius = 0.45;
  constexpr double thickness = 0.17;
  constexpr double tilt = 0.3;
  constexpr double height = 1.25;
  const double u = 2.0 * row / across - 1;
  const double v = 2.0 * column / across - 1;
  // Rounds the square section, short of the circle whose corner cells would be slivers.
  const double outward = radius + thickness * u * std::sqrt(1 - 0.42 * v * v);
  const double sideways = thickness * v * std::sqrt(1 - 0.42 * u * u);
  const double angle = 2 * std::numbers::pi * step / around;
  const double up = outward * std::sin(angle);
  return {outward * std::cos(angle), height + up * std::cos(tilt) + sideways * std::sin(tilt),
          0.3 + sideways * std::cos(tilt) - up * std::sin(tilt)};
}

/// Six tetrahedra, one for each order of the steps along the box's diagonal. Neighbouring boxes then agree.
void splitBox(const std::array<int, 3>& first, std::vector<int32_t>& cells) {
  std::array<int, 3> order{0, 1, 2};
  do {
    std::array<int, 3> at = first;
    cells.push_back(vertexAt(at));
    for (const int axis : order) {
      ++at[axis];
      cells.push_back(vertexAt(at));
    }
  } while (std::ranges::next_permutation(order).found);
}

std::vector<uint32_t> findSurface(const std::vector<int32_t>& cells) {
  std::map<std::vector<int32_t>, int> uses;
  for (auto cell = cells.begin(); cell != cells.end(); cell += 4) {
    for (int skipped = 0; skipped < 4; ++skipped) {
      std::vector<int32_t> face(cell, cell + 4);
      face.erase(face.begin() + skipped);
      std::ranges::sort(face);
      ++uses[face];
    }
  }
  std::vector<uint32_t> surface;
  for (const auto& [face, count] : uses) {
    if (count == 1) surface.insert(surface.end(), face.begin(), face.end());
  }
  return surface;
}

Mesh::Table tabulate(const std::vector<std::vector<int32_t>>& rows) {
  Mesh::Table table;
  for (const auto& row : rows) table.width = std::max(table.width, std::ssize(row));
  for (const auto& row : rows) {
    table.entries.insert(table.entries.end(), row.begin(), row.end());
    table.entries.insert(table.entries.end(), table.width - row.size(), -1);
  }
  return table;
}

void addTables(Mesh& mesh) {
  std::vector<std::vector<int32_t>> corners(mesh.vertexCount());
  std::vector<std::vector<int32_t>> neighbours;
  for (int32_t vertex = 0; vertex < mesh.vertexCount(); ++vertex) neighbours.push_back({vertex});
  for (int32_t corner = 0; corner < std::ssize(mesh.cells); ++corner) {
    corners[mesh.cells[corner]].push_back(corner);
    std::vector<int32_t>& row = neighbours[mesh.cells[corner]];
    for (int i = 0; i < 4; ++i) {
      const int32_t other = mesh.cells[corner - corner % 4 + i];
      if (std::ranges::count(row, other) == 0) row.push_back(other);
    }
  }
  mesh.corners = tabulate(corners);
  mesh.neighbours = tabulate(neighbours);
}

}  // namespace

Mesh makeRing() {
  Mesh mesh;
  for (int step = 0; step < around; ++step) {
    for (int row = 0; row <= across; ++row) {
      for (int column = 0; column <= across; ++column) {
        for (const double coordinate : positionOf(step, row, column))
          mesh.positions.push_back(static_cast<float>(coordinate));
        if (row < across && column < across) splitBox({step, row, column}, mesh.cells);
      }
    }
  }
  mesh.surface = findSurface(mesh.cells);
  addTables(mesh);
  return mesh;
}

void saveMesh(const Mesh& mesh, const std::vector<float>& positions, const std::string& path) {
  constexpr int tetrahedron = 10;
  std::ofstream file(path);
  file.precision(9);
  file << "# vtk DataFile Version 3.0\nkiln\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS " << mesh.vertexCount()
       << " float\n";
  for (size_t i = 0; i < positions.size(); ++i) file << positions[i] << (i % 3 == 2 ? '\n' : ' ');
  file << "CELLS " << mesh.cellCount() << ' ' << 5 * mesh.cellCount() << '\n';
  for (size_t i = 0; i < mesh.cells.size(); ++i)
    file << (i % 4 == 0 ? "4 " : "") << mesh.cells[i] << (i % 4 == 3 ? '\n' : ' ');
  file << "CELL_TYPES " << mesh.cellCount() << '\n';
  for (int64_t i = 0; i < mesh.cellCount(); ++i) file << tetrahedron << '\n';
  if (!file.flush()) throw std::runtime_error("cannot write '" + path + "'");
}
