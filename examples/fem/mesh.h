#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// Tetrahedra, with the tables that module.yaml describes.
struct Mesh {
  std::vector<float> positions;   ///< three for each vertex
  std::vector<int32_t> cells;     ///< four vertices for each
  std::vector<uint32_t> surface;  ///< three vertices for each triangle

  struct Table {
    std::vector<int32_t> entries;
    int64_t width = 0;
  };
  Table corners;
  Table neighbours;

  int64_t vertexCount() const { return static_cast<int64_t>(positions.size()) / 3; }
  int64_t cellCount() const { return static_cast<int64_t>(cells.size()) / 4; }
};

/// A thick ring, standing at a tilt above the floor.
Mesh makeRing();

/// In the legacy text format of VTK, which ParaView opens.
void saveMesh(const Mesh& mesh, const std::vector<float>& positions, const std::string& path);
