// A weight as a bundle holds it. Kernels read a matrix in the layout that suits their schedule, so one matrix
// may be needed in several. The bundle stores one of them, and the others are made when it is loaded.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kiln/support/buffer.h"

namespace kiln {

/// Where the elements of a matrix are. Each group of `depth` rows is cut into panels of `width` columns, so
/// the array is [group, panel, depth / run, width, run]. Zeros fill what is left over.
struct MatrixLayout {
  int64_t bits = 32;  ///< of an element; small ones fill a byte from the low bits up
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  int64_t width = 1;
  int64_t run = 1;
  /// For split-K, every `span` rows are first cut into this many pieces, and the rows are sorted by piece.
  int64_t pieces = 1;
  int64_t span = 1;

  static MatrixLayout rowMajor(int64_t bits, int64_t rows, int64_t columns) {
    return {bits, rows, columns, rows, columns};
  }
  static MatrixLayout columnMajor(int64_t bits, int64_t rows, int64_t columns) {
    return {bits, rows, columns, rows, 1};
  }

  bool isValid() const;
  /// Throws InputError if that is too many.
  int64_t bytes() const;
  /// An element's place is the sum of these two.
  int64_t rowOffset(int64_t row) const;
  int64_t columnOffset(int64_t column) const { return column / width * panelSize() + column % width * run; }
  bool operator==(const MatrixLayout&) const = default;

 private:
  int64_t panelSize() const { return (depth + run - 1) / run * width * run; }
};

struct StoredMatrix {
  Buffer bytes;
  MatrixLayout layout;

  uint64_t at(int64_t row, int64_t column) const;
  /// Compares the elements, whatever the layouts are.
  bool operator==(const StoredMatrix& other) const;
};

/// Winograd's algorithm for a tile of `outputs`, 2 or 4, evaluates at 0, at each of these with either sign,
/// and at infinity.
std::vector<double> winogradMagnitudes(int64_t outputs);

struct WeightPart {
  struct Layouts {
    MatrixLayout stored;
    MatrixLayout loaded;
    /// Unless it is 0, the stored rows are [3, 3, channel] of float32 filters, and the loaded ones are
    /// [point, point, channel] of their Winograd transform for tiles of this many outputs.
    int64_t winograd = 0;

    bool operator==(const Layouts&) const = default;
  };

  Buffer stored;
  std::optional<Layouts> layouts{};  ///< if it is known to be a matrix

  /// Whether the loaded bytes are not simply the stored ones.
  bool isDerived() const { return layouts && (layouts->winograd != 0 || layouts->stored != layouts->loaded); }
  /// Whether `load` would stay within both arrays.
  bool isValid() const;
  int64_t loadedBytes() const;
  void load(char* destination) const;
};

/// A weight has several parts if its kernel has too few bindings to take them separately.
using Weight = std::vector<WeightPart>;

int64_t loadedBytes(const Weight& weight);
Buffer loaded(const Weight& weight);

}  // namespace kiln
