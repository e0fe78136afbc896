// A thread's share of copying one operand's tiles, along K, out of global memory.
#pragma once

#include "arch/thread.cuh"
#include "layout/matrix.cuh"
#include "layout/operand_tile.cuh"
#include "pairing/whole.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// Neighbouring threads take neighbouring vectors, and each takes kAccesses of them. The Pairing
// says which of the operand's positions make up each Span of the tile.
template <class Operand, class Tile, int Threads, class Pairing = Whole, int Span = 1>
class TileIterator {
 public:
  using Element = typename Operand::Element;
  using SharedElement = typename Tile::Element;
  using Source = Matrix<Element, Operand::kInterleave>;
  static constexpr bool kKMajor = Tile::kKMajor;
  static constexpr int kVector = Operand::kVector;
  static constexpr int kPerRow = Tile::kColumns / kVector, kVectors = Tile::kRows * kPerRow;
  static constexpr int kAccesses = max(1, kVectors / Threads);

  // One of the Pairing's ranges: its matrix, and the position at which it starts there.
  struct Range {
    Source source;
    int start;
  };

  // `corner` and `end` are (position, k), within a range. range_of(i) gives each range.
  template <class RangeOf>
  GEMMARY_DEVICE TileIterator(RangeOf range_of, Batch batch, MatrixCoord corner, MatrixCoord end) {
    const MatrixCoord mine = vector_at(arch::thread_index() % kVectors);
#pragma unroll
    for (int i = 0; i < Pairing::kRanges; ++i) {
      // A thread that starts in the last range has all its vectors there.
      const Range range = range_at(mine) ? range_of(Pairing::kRanges - 1) : range_of(i);
      firsts_[i] = Tile::oriented(corner + MatrixCoord{range.start, 0}) + unpaired(mine);
      sources_[i] = range.source;
      sources_[i].data = range.source.address(batch, kInterleaved ? MatrixCoord{} : firsts_[i]);
    }
    room_ = Tile::oriented(end - corner) - unpaired(mine);
    shared_offset_ = Tile::offset(Tile::oriented(mine));
  }

  // Whether this thread copies anything. A small tile has fewer vectors than the block has threads.
  GEMMARY_DEVICE bool is_active() const {
    return kVectors >= Threads || arch::thread_index() < kVectors;
  }

  // With a `shift`, it is that many rows further on.
  GEMMARY_DEVICE const Element* address(int access, int shift = 0) const {
    const MatrixCoord step = unpaired(vector_at(access * Threads)) + MatrixCoord{shift, 0};
    const int range = range_at(vector_at(access * Threads));
    const Source& source = sources_[range];
    return source.data +
           (kInterleaved ? source.offset(firsts_[range] + step) : step.dot(source.row_stride, 1));
  }

  GEMMARY_DEVICE Shared place(Shared tile, int access) const {
    return tile + Tile::moved(shared_offset_, Tile::oriented(vector_at(access * Threads)));
  }

  // The row of the stored matrix that the vector is in, and whether the job reads that.
  GEMMARY_DEVICE int row(int access) const {
    return firsts_[0].row + unpaired(vector_at(access * Threads)).row;
  }
  GEMMARY_DEVICE bool has_row(int access) const {
    return unpaired(vector_at(access * Threads)).row < room_.row;
  }

  // How many of the vector's elements lie inside the operand.
  GEMMARY_DEVICE int valid(int access) const {
    const MatrixCoord at = unpaired(vector_at(access * Threads));
    return has_row(access) ? max(0, min(room_.column - at.column, +kVector)) : 0;
  }

  // Whether the operand's edge cuts through one of this tile's vectors.
  GEMMARY_DEVICE bool has_ragged_vector() const {
    return room_.column % kVector != 0 && u32(room_.column) < Tile::kColumns;
  }

  GEMMARY_DEVICE void advance() {
    constexpr MatrixCoord kStep =
        Tile::kKMajor ? MatrixCoord{0, Tile::kColumns} : MatrixCoord{Tile::kRows, 0};
#pragma unroll
    for (int i = 0; i < Pairing::kRanges; ++i) {
      if constexpr (!kInterleaved) sources_[i].data += kStep.dot(sources_[i].row_stride, 1);
      firsts_[i] = firsts_[i] + kStep;
    }
    room_ = room_ - kStep;
  }

 private:
  static GEMMARY_DEVICE constexpr MatrixCoord vector_at(u32 index) {
    u32 row = index / kPerRow;
    // Short padded rows share a line without conflict only when they are these many rows apart.
    if constexpr (Operand::kPadding > 0 && Tile::kRowBytes < 128) {
      constexpr u32 kPerLine = 128 / Tile::kRowBytes;
      row = row / 8 * 8 + row % kPerLine * (8 / kPerLine) + row % 8 / kPerLine;
    }
    return {int(row), int(index % kPerRow * kVector)};
  }

  static GEMMARY_DEVICE constexpr int range_at(MatrixCoord at) {
    return Pairing::template range_at<Span>(Tile::kKMajor ? at.row : at.column);
  }

  // From a row and column in the tile to their distance from its corner in their range.
  static GEMMARY_DEVICE constexpr MatrixCoord unpaired(MatrixCoord at) {
    int& position = Tile::kKMajor ? at.row : at.column;
    position = Pairing::template distance_at<Span>(position);
    return at;
  }

  // Steps through an interleaved operand do not add up, so each address is worked out afresh.
  static constexpr bool kInterleaved = Source::kInterleave > 1;

  // Each one's data is the thread's first vector, unless it is interleaved.
  Source sources_[Pairing::kRanges];
  MatrixCoord firsts_[Pairing::kRanges], room_;
  u32 shared_offset_;
};

// Both operands' iterators, over one job's range of K.
template <class Config>
struct TileIterators {
  using A = TileIterator<typename Config::A, typename Stage<Config>::A, Config::kThreads>;
  using Pairing = typename Config::Pairing;
  using B = TileIterator<typename Config::B, typename Stage<Config>::B, Config::kThreads, Pairing,
                         Config::WarpTile::kN>;
  static constexpr int kDepth = Config::Tile::kK, kStride = kColumnsPerOutput<Pairing>;
  static constexpr int kPacking = Config::B::kPacking;

  GEMMARY_DEVICE TileIterators(const typename Config::Params& params, const Work& work)
      : a([&](int) { return typename A::Range{params.a, 0}; }, work.batch,
          {work.origin.row, first_k(params, work)}, end(params, work).mk()),
        b([&](int range) { return range_of_b(params, range); }, work.batch,
          {work.origin.column * kStride, first_k(params, work) / kPacking},
          end_of_b(params, work)) {}

  // Whether no edge of either operand cuts any of the job's tiles.
  static GEMMARY_DEVICE bool has_whole_tiles(const typename Config::Params& params,
                                             const Work& work) {
    const MatrixCoord size{Config::Tile::kM, Config::Tile::kN / Pairing::kSums};
    const int depth = Config::Grouping::k_span(params, work).length();
    return size <= work.end - work.origin && work.k_end <= depth / kDepth;
  }

  A a;
  B b;

 private:
  static GEMMARY_DEVICE typename B::Range range_of_b(const typename Config::Params& params,
                                                     int range) {
    return {Pairing::matrix_of(params, range), Pairing::start_of(params.tiling, range)};
  }

  static GEMMARY_DEVICE int first_k(const typename Config::Params& params, const Work& work) {
    return Config::Grouping::k_span(params, work).start + work.k_begin * kDepth;
  }

  // Where the operands end for this job. Past the end of its slice, a mainloop's prefetches read
  // nothing.
  static GEMMARY_DEVICE GemmCoord end(const typename Config::Params& params, const Work& work) {
    const Span k = Config::Grouping::k_span(params, work);
    return {work.end.row, params.problem.n * kStride, min(k.end, k.start + work.k_end * kDepth)};
  }

  // Packed codes are shuffled within runs of 32, so the last run is read whole.
  static GEMMARY_DEVICE MatrixCoord end_of_b(const typename Config::Params& params,
                                             const Work& work) {
    const GemmCoord sides = end(params, work);
    return {sides.n, kPacking > 1 ? (sides.k + 31) / 32 * 32 / kPacking : sides.k};
  }
};

}  // namespace gemmary
