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
  static constexpr int kVector = Operand::kVector;
  static constexpr int kPerRow = Tile::kColumns / kVector, kVectors = Tile::kRows * kPerRow;
  static constexpr int kAccesses = max(1, kVectors / Threads);

  // `corner` and `end` are (position, k).
  GEMMARY_DEVICE TileIterator(const Source& source, Batch batch, MatrixCoord corner,
                              MatrixCoord end, int range_pitch = 0)
      : source_(source), range_pitch_(range_pitch) {
    const MatrixCoord mine = vector_at(arch::thread_index() % kVectors);
    first_ = Tile::oriented(corner) + unpaired(mine, range_pitch);
    address_ = source.address(batch, kInterleaved ? MatrixCoord{} : first_);
    room_ = Tile::oriented(end - corner) - unpaired(mine, 0);
    shared_offset_ = Tile::offset(Tile::oriented(mine));
  }

  // Whether this thread copies anything. A small tile has fewer vectors than the block has threads.
  GEMMARY_DEVICE bool is_active() const {
    return kVectors >= Threads || arch::thread_index() < kVectors;
  }

  GEMMARY_DEVICE const Element* address(int access) const {
    const MatrixCoord step = unpaired(vector_at(access * Threads), range_pitch_);
    return address_ +
           (kInterleaved ? source_.offset(first_ + step) : step.dot(source_.row_stride, 1));
  }

  GEMMARY_DEVICE Shared place(Shared tile, int access) const {
    return tile + Tile::moved(shared_offset_, Tile::oriented(vector_at(access * Threads)));
  }

  // How many of the vector's elements lie inside the operand.
  GEMMARY_DEVICE int valid(int access) const {
    const MatrixCoord at = unpaired(vector_at(access * Threads), 0);
    return at.row < room_.row ? max(0, min(room_.column - at.column, +kVector)) : 0;
  }

  // Whether the operand's edge cuts through one of this tile's vectors.
  GEMMARY_DEVICE bool has_ragged_vector() const {
    return room_.column % kVector != 0 && u32(room_.column) < Tile::kColumns;
  }

  GEMMARY_DEVICE void advance() {
    constexpr MatrixCoord kStep =
        Tile::kKMajor ? MatrixCoord{0, Tile::kColumns} : MatrixCoord{Tile::kRows, 0};
    if constexpr (!kInterleaved) address_ += kStep.dot(source_.row_stride, 1);
    room_ = room_ - kStep;
    first_ = first_ + kStep;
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

  // From a row and column in the tile to their distance from its corner in the operand.
  static GEMMARY_DEVICE constexpr MatrixCoord unpaired(MatrixCoord at, int range_pitch) {
    int& position = Tile::kKMajor ? at.row : at.column;
    position = Pairing::template column_in_b<Span>(position, range_pitch);
    return at;
  }

  // Steps through an interleaved operand do not add up, so each address is worked out afresh.
  static constexpr bool kInterleaved = Source::kInterleave > 1;

  const Source& source_;
  const Element* address_;
  MatrixCoord first_, room_;
  int range_pitch_;
  u32 shared_offset_;
};

// Both operands' iterators, over one job's range of K.
template <class Config>
struct TileIterators {
  using A = TileIterator<typename Config::A, typename Stage<Config>::A, Config::kThreads>;
  using B = TileIterator<typename Config::B, typename Stage<Config>::B, Config::kThreads,
                         typename Config::Pairing, Config::WarpTile::kN>;
  static constexpr int kDepth = Config::Tile::kK;

  GEMMARY_DEVICE TileIterators(const typename Config::Params& params, const Work& work)
      : a(params.a, work.batch, {work.origin.row, work.k_begin * kDepth}, end(params, work).mk()),
        b(params.b, work.batch, {work.origin.column, work.k_begin * kDepth}, end(params, work).nk(),
          Config::Pairing::range_pitch(params.tiling)) {}

  A a;
  B b;

 private:
  // Where the operands end for this job. Past the end of its slice, a mainloop's prefetches read
  // nothing.
  static GEMMARY_DEVICE GemmCoord end(const typename Config::Params& params, const Work& work) {
    return {params.problem.m, params.problem.n, min(params.problem.k, work.k_end * kDepth)};
  }
};

}  // namespace gemmary
