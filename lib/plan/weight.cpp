#include "lib/plan/weight.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numbers>

#include "kiln/support/array.h"
#include "kiln/support/parallel.h"

namespace kiln {
namespace {

constexpr int64_t taps = 3;

/// Matrices are walked down this many columns at a time, which keeps both layouts in the cache.
constexpr int64_t stripWidth = 32;
using Offsets = std::array<int64_t, stripWidth>;

int64_t stripCount(const MatrixLayout& layout) { return (layout.columns + stripWidth - 1) / stripWidth; }

/// The last strip repeats the last column.
Offsets offsetsOfStrip(const MatrixLayout& layout, int64_t strip) {
  Offsets offsets{};
  for (int64_t i = 0; i < stripWidth; ++i)
    offsets[i] = layout.columnOffset(std::min(strip * stripWidth + i, layout.columns - 1));
  return offsets;
}

template <int bits>
uint64_t readElement(const char* data, int64_t offset) {
  uint64_t element = 0;
  std::memcpy(&element, data + offset * bits / 8, (bits + 7) / 8);
  if constexpr (bits < 8) element = element >> (offset * bits % 8) & ((1U << bits) - 1);
  return element;
}

/// The place must hold zeros, or this element already.
template <int bits>
void writeElement(char* data, int64_t offset, uint64_t element) {
  if constexpr (bits < 8) element = element << (offset * bits % 8) | readElement<8>(data, offset * bits / 8);
  std::memcpy(data + offset * bits / 8, &element, (bits + 7) / 8);
}

/// Calls `action` with the number of bits as a template argument.
template <int most = 64, typename Action>
auto withBits(int64_t bits, const Action& action) {
  if constexpr (most > 1) {
    if (bits != most) return withBits<most / 2>(bits, action);
  }
  return action.template operator()<most>();
}

template <int bits>
void rearrangeStrip(const char* source, const MatrixLayout& from, char* destination, const MatrixLayout& to,
                    int64_t strip) {
  const Offsets sources = offsetsOfStrip(from, strip);
  const Offsets destinations = offsetsOfStrip(to, strip);
  for (int64_t row = 0; row < to.rows; ++row) {
    const int64_t sourceRow = from.rowOffset(row);
    const int64_t destinationRow = to.rowOffset(row);
    for (int64_t i = 0; i < stripWidth; ++i)
      writeElement<bits>(destination, destinationRow + destinations[i],
                         readElement<bits>(source, sourceRow + sources[i]));
  }
}

/// What each tap is multiplied by, for each point. The interpolation's divisors are here, where they are
/// free.
std::vector<std::array<double, taps>> filterFactors(int64_t outputs) {
  std::vector<double> finite{0};
  for (const double magnitude : winogradMagnitudes(outputs))
    finite.insert(finite.end(), {magnitude, -magnitude});
  std::vector<std::array<double, taps>> factors;
  for (const double point : finite) {
    double divisor = 1;
    for (const double other : finite) divisor *= other == point ? 1 : point - other;
    factors.push_back({1 / divisor, point / divisor, point * point / divisor});
  }
  factors.push_back({0, 0, 1});
  return factors;
}

void transformStrip(const char* source, const WeightPart::Layouts& layouts, char* destination,
                    int64_t strip) {
  const auto& [from, to, outputs] = layouts;
  const Offsets sources = offsetsOfStrip(from, strip);
  const Offsets destinations = offsetsOfStrip(to, strip);
  const auto factors = filterFactors(outputs);
  const int64_t channels = from.rows / (taps * taps);
  std::array<std::array<float, stripWidth>, taps * taps> filter{};
  std::array<std::array<double, stripWidth>, taps> line{};
  std::array<float, stripWidth> result{};
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t tap = 0; tap < taps * taps; ++tap) {
      const char* row = source + sizeof(float) * from.rowOffset(tap * channels + channel);
      for (int64_t i = 0; i < stripWidth; ++i)
        std::memcpy(&filter[tap][i], row + sizeof(float) * sources[i], sizeof(float));
    }
    int64_t point = 0;
    for (const auto& [top, middle, bottom] : factors) {
      for (int64_t x = 0; x < taps; ++x) {
        for (int64_t i = 0; i < stripWidth; ++i)
          line[x][i] = top * filter[x][i] + middle * filter[taps + x][i] + bottom * filter[2 * taps + x][i];
      }
      for (const auto& [left, centre, right] : factors) {
        for (int64_t i = 0; i < stripWidth; ++i)
          result[i] = static_cast<float>(left * line[0][i] + centre * line[1][i] + right * line[2][i]);
        char* row = destination + sizeof(float) * to.rowOffset(point++ * channels + channel);
        for (int64_t i = 0; i < stripWidth; ++i)
          std::memcpy(row + sizeof(float) * destinations[i], &result[i], sizeof(float));
      }
    }
  }
}

}  // namespace

bool MatrixLayout::isValid() const {
  const auto isCount = [](int64_t value) { return value >= 1 && value <= INT32_MAX; };
  return std::ranges::all_of(std::array{rows, columns, depth, width, run, pieces, span}, isCount) &&
         bits <= 64 && bits >= 1 && std::has_single_bit<uint64_t>(bits) && rows % depth == 0 &&
         rows % span == 0 && span % pieces == 0;
}

int64_t MatrixLayout::bytes() const {
  return (countElements(
              {rows / depth, (columns + width - 1) / width, (depth + run - 1) / run, width, run, bits}) +
          7) /
         8;
}

int64_t MatrixLayout::rowOffset(int64_t row) const {
  if (pieces > 1) {
    const int64_t length = span / pieces;
    row = row % span / length * (rows / pieces) + row / span * length + row % length;
  }
  const int64_t step = row % depth;
  return row / depth * ((columns + width - 1) / width) * panelSize() + step / run * width * run + step % run;
}

uint64_t StoredMatrix::at(int64_t row, int64_t column) const {
  const int64_t offset = layout.rowOffset(row) + layout.columnOffset(column);
  return withBits(layout.bits, [&]<int bits> { return readElement<bits>(bytes.data(), offset); });
}

bool StoredMatrix::operator==(const StoredMatrix& other) const {
  if (layout == other.layout) return bytes.data() == other.bytes.data() || bytes.view() == other.bytes.view();
  if (layout.bits != other.layout.bits || layout.rows != other.layout.rows ||
      layout.columns != other.layout.columns)
    return false;
  return withBits(layout.bits, [&]<int bits> {
    for (int64_t strip = 0; strip < stripCount(layout); ++strip) {
      const Offsets own = offsetsOfStrip(layout, strip);
      const Offsets others = offsetsOfStrip(other.layout, strip);
      for (int64_t row = 0; row < layout.rows; ++row) {
        const int64_t ownRow = layout.rowOffset(row);
        const int64_t otherRow = other.layout.rowOffset(row);
        for (int64_t i = 0; i < stripWidth; ++i) {
          if (readElement<bits>(bytes.data(), ownRow + own[i]) !=
              readElement<bits>(other.bytes.data(), otherRow + others[i]))
            return false;
        }
      }
    }
    return true;
  });
}

std::vector<double> winogradMagnitudes(int64_t outputs) {
  // With magnitudes of 1 and 2, as is usual, the larger tile rounds about twice as badly.
  return outputs == 2 ? std::vector{1.0} : std::vector{std::numbers::sqrt2 / 2, std::numbers::sqrt2};
}

bool WeightPart::isValid() const {
  if (!layouts) return true;
  const auto& [from, to, outputs] = *layouts;
  if (!from.isValid() || !to.isValid() || from.bytes() > std::ssize(stored.view()) || from.bits != to.bits ||
      from.columns != to.columns)
    return false;
  // Strips are written in parallel, so no two columns may share a byte.
  if (to.run * to.bits % 8 != 0) return false;
  if (outputs == 0) return from.rows == to.rows;
  return (outputs == 2 || outputs == 4) && to.bits == 32 && from.rows % (taps * taps) == 0 &&
         to.rows == from.rows / (taps * taps) * (outputs + taps - 1) * (outputs + taps - 1);
}

int64_t WeightPart::loadedBytes() const {
  return isDerived() ? layouts->loaded.bytes() : std::ssize(stored.view());
}

void WeightPart::load(char* destination) const {
  if (!isDerived()) return void(std::ranges::copy(stored.view(), destination));
  const MatrixLayout& to = layouts->loaded;
  if (to.bits < 8 || to.columns % to.width != 0 || to.depth % to.run != 0)
    std::memset(destination, 0, to.bytes());
  forEachInParallel(stripCount(to), [&](size_t strip) {
    if (layouts->winograd != 0) return transformStrip(stored.data(), *layouts, destination, strip);
    withBits(to.bits,
             [&]<int bits> { rearrangeStrip<bits>(stored.data(), layouts->stored, destination, to, strip); });
  });
}

int64_t loadedBytes(const Weight& weight) {
  int64_t bytes = 0;
  for (const WeightPart& part : weight) bytes += part.loadedBytes();
  return bytes;
}

Buffer loaded(const Weight& weight) {
  std::string bytes(loadedBytes(weight), '\0');
  char* next = bytes.data();
  for (const WeightPart& part : weight) {
    part.load(next);
    next += part.loadedBytes();
  }
  return Buffer(std::move(bytes));
}

}  // namespace kiln
