// Shared memory holds a line of float16 for each row and each column, with the inner dimension contiguous. So
// operands move 16 bytes at a time, both on their way in and into the matrices.
#include "lib/schedule/emit/tile_product.h"
#include "lib/shader/halves.h"

namespace kiln::codegen {
namespace {

using shader::halvesInQuad;
using Code = shader::Op;

class MatrixProduct {
 public:
  MatrixProduct(Builder& b, const TileProduct& product)
      : b_(b),
        product_(product),
        workers_(b.shader().workgroupSize),
        runs_(product.slabDepth / halvesInQuad),
        pitch_(runs_ + 1),  // The padding spreads a column over the banks.
        room_((product.rows.size() + product.columns.size()) * pitch_),
        array_(b.scratchArray(ElementType::Uint32, room_)),
        sums_(b.add({.op = Code::MatrixClear,
                     .operands = {b.integer(product.rows.size()), b.integer(product.columns.size())}})) {}

  /// The next slab is loaded into registers before this one is multiplied, which hides the loads' latency.
  void multiply() {
    const Expr slabs = ceilDiv(product_.depth, product_.slabDepth);
    if (slabs == 0) return;
    b_.when(b_.condition({slabs - 1}), [&] {
      put(fetch(0));
      emitLoop(b_, slabs - 1, [&](const Expr& slab) {
        const std::vector<Run> next = fetch(slab + 1);
        multiplySlab();
        put(next);
      });
      multiplySlab();
    });
  }

  /// Only the driver knows which invocation holds which element of a matrix, so the sums are handed over
  /// through shared memory, some rows at a time.
  void handOver(const std::function<void(const TileResults&)>& use) {
    const TileSide& rows = product_.rows;
    const TileSide& columns = product_.columns;
    const Indices owner = unflatten(b_.localIndex(workers_), {rows.invocations, columns.invocations});
    const int64_t pitch = columns.size() / quad + 1;
    int64_t count = std::max(shader::matrixSide, rows.invocations);
    while (count < rows.size() && 2 * count * pitch <= room_) count *= 2;
    b_.scratchArray(ElementType::Uint32, count * pitch);

    for (int64_t first = 0; first < rows.size(); first += count) {
      b_.add({.op = Code::MatrixStore,
              .operands = {sums_, array_, b_.integer(pitch), b_.integer(first), b_.integer(count)}});
      b_.barrier();
      TileResults results;
      for (int64_t line = 0; line < count; line += rows.invocations) {
        for (int i = 0; i < columns.each; ++i) {
          const Expr column = offsetAlong(columns, owner[1], i);
          const Id words = b_.loadShared(array_, (line + owner[0]) * pitch + floorDiv(column, quad), quad);
          results.push_back({first + line + owner[0], column,
                             b_.bitcast(b_.component(words, i % quad), ElementType::Float32)});
        }
      }
      b_.barrier();
      use(results);
    }
  }

 private:
  /// Eight elements of an operand on their way to shared memory.
  struct Run {
    Expr place;
    Id words;
    Id isWanted;
  };

  void fetchSide(const TileSide& side, int64_t firstLine, const Expr& slab, std::vector<Run>& runs) {
    // Where lines are adjacent in memory, an invocation with enough to load takes four, as vectors.
    const int64_t together = !side.isContiguousInDepth && side.size() * runs_ >= quad * workers_ ? quad : 1;
    const int64_t bands = side.size() / together;
    const int64_t count = bands * runs_;
    for (int64_t first = 0; first < count; first += workers_) {
      // Invocations that are left over repeat another's loads, which keeps the loop free of branches.
      const Expr worker = b_.localIndex(workers_);
      const Expr number = first + mod(worker, std::min(workers_, count - first));
      const Expr band = side.isContiguousInDepth ? floorDiv(number, runs_) : mod(number, bands);
      const Expr run = side.isContiguousInDepth ? mod(number, runs_) : floorDiv(number, bands);
      for (int64_t member = 0; member < together; ++member) {
        const Expr line = band * together + member;
        Ids elements;
        for (int i = 0; i < halvesInQuad; ++i)
          elements.push_back(side.element(line, {slab, product_.slabDepth, run * halvesInQuad + i}));
        runs.push_back({(firstLine + line) * pitch_ + run, packHalves(b_, elements),
                        b_.condition({count - first - 1 - worker})});
      }
    }
  }

  std::vector<Run> fetch(const Expr& slab) {
    std::vector<Run> runs;
    fetchSide(product_.rows, 0, slab, runs);
    fetchSide(product_.columns, product_.rows.size(), slab, runs);
    return runs;
  }

  void put(const std::vector<Run>& runs) {
    for (const Run& run : runs) b_.when(run.isWanted, [&] { b_.storeShared(array_, run.place, run.words); });
    b_.barrier();
  }

  void multiplySlab() {
    b_.add({.op = Code::MatrixMultiply,
            .operands = {sums_, array_, b_.integer(pitch_), b_.integer(product_.slabDepth)}});
    b_.barrier();
  }

  Builder& b_;
  const TileProduct& product_;
  int64_t workers_;
  // These three count vectors of four words.
  int64_t runs_;  ///< in one line
  int64_t pitch_;
  int64_t room_;
  Id array_;
  Id sums_;
};

}  // namespace

void multiplyByMatrices(Emitter& emitter, const TileProduct& product,
                        const std::function<void(const TileResults&)>& use) {
  MatrixProduct matrices(emitter.builder(), product);
  matrices.multiply();
  matrices.handOver(use);
}

}  // namespace kiln::codegen
