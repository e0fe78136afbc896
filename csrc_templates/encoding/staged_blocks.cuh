// An array of encoding/blocks.cuh that comes through Hopper's ring, a box for each range in each
// stage. The catalog gives it these further members:
//
//   kOffset                where its boxes start in a stage
//   kBoxRows, kBoxColumns  no row of which is of a length that TMA would swizzle
//   kBoxes                 how many of those lie end to end, if they have one row
//   kIsAligned             whether a tile's first line always starts a 16-byte chunk of the array
//   kRun                   how many neighbouring lines of a thread's share always have one element
//   map(params, range)
#pragma once

#include "arch/tma.cuh"
#include "encoding/blocks.cuh"
#include "layout/vector.cuh"

namespace gemmary {

// A tile is Depth deep, and has its lines from Ranges ranges.
template <class Array, int Depth, int Ranges, bool = Array::kIsStaged>
class StagedBlocks {
  using T = typename Array::Element;
  static constexpr int kBoxes = Array::kBoxes, kChunk = 16 / kBytes<T>;
  static constexpr int kPitch = kBoxes * Array::kBoxColumns * kBytes<T>;
  static constexpr int kRoom = (Array::kBoxRows * kPitch + 127) & -128;

 public:
  static constexpr int kLoadedBytes = Ranges * Array::kBoxRows * kPitch, kRun = Array::kRun;

  // `origin` is the tile's first line in each range.
  template <class Params>
  static GEMMARY_DEVICE void load(const Params& params, Batch batch, int origin, int k_tile,
                                  Shared stage, Shared barrier) {
#pragma unroll
    for (int i = 0; i < Ranges * kBoxes; ++i) {
      const Shared to =
          stage + Array::kOffset + i / kBoxes * kRoom + i % kBoxes * (kPitch / kBoxes);
      arch::load_box(to, box_at(params, batch, origin, k_tile, i), barrier);
    }
  }

  template <class Params>
  static GEMMARY_DEVICE void prefetch(const Params& params, Batch batch, int origin, int k_tile) {
#pragma unroll
    for (int i = 0; i < Ranges * kBoxes; ++i)
      arch::prefetch_box(box_at(params, batch, origin, k_tile, i));
  }

  // For a thread whose first line is that `distance` into the tile's share of each range.
  template <class Params>
  GEMMARY_DEVICE StagedBlocks(const Params& params, int origin, int distance) {
#pragma unroll
    for (int range = 0; range < Ranges; ++range) {
      const int line = Array::start(params, range) + origin;
      lines_[range] = line - first_column(line) * Array::kLines + distance;
    }
  }

  // The element for the line that is `step` past the thread's first, at `k` within the stage.
  // With Together, that many of the thread's lines are neighbours, and share a load.
  template <int Together = 1>
  GEMMARY_DEVICE T at(Shared stage, int k_tile, int k, int range, int step) const {
    constexpr int kCount = Array::kIsAligned ? Together : 1, kStep = max(kCount, +kRun);
    const u32 before =
        Depth % Array::kDepth && Array::kDepth % Depth ? u32(k_tile * Depth) % Array::kDepth : 0;
    const MatrixCoord block = Array::block_of(lines_[range] + step / kStep * kStep, before + k);
    const Shared box = stage + Array::kOffset + range * kRoom;
    return arch::load_shared<Vector<T, kCount>>(box + block.dot(kPitch, kBytes<T>))[step % kCount];
  }

  // Whether two such steps always give one element.
  static GEMMARY_DEVICE constexpr bool is_shared(int step, int other) {
    return step / kRun == other / kRun;
  }

 private:
  static GEMMARY_DEVICE int first_column(int line) {
    return Array::kIsAligned ? line : Array::block_of(line, 0).column & -kChunk;
  }

  template <class Params>
  static GEMMARY_DEVICE Box box_at(const Params& params, Batch batch, int origin, int k_tile,
                                   int number) {
    const int range = number / kBoxes, line = Array::start(params, range) + origin;
    const MatrixCoord corner{Array::block_of(0, k_tile * Depth).row,
                             first_column(line) + number % kBoxes * Array::kBoxColumns};
    return {Array::map(params, range), Array::matrix(params, range).stored(batch), corner};
  }

  u32 lines_[Ranges];  // counted from the start of the box
};

template <class Array, int Depth, int Ranges>
struct StagedBlocks<Array, Depth, Ranges, false> {
  static constexpr int kLoadedBytes = 0, kRun = 256;

  template <class Params>
  static GEMMARY_DEVICE void load(const Params&, Batch, int, int, Shared, Shared) {}
  template <class Params>
  static GEMMARY_DEVICE void prefetch(const Params&, Batch, int, int) {}

  template <class Params>
  GEMMARY_DEVICE StagedBlocks(const Params&, int, int) {}

  // It is never used as a zero point, and as a scale it changes nothing.
  template <int Together = 1>
  GEMMARY_DEVICE f32 at(Shared, int, int, int, int) const {
    return 1;
  }

  static GEMMARY_DEVICE constexpr bool is_shared(int, int) { return true; }
};

}  // namespace gemmary
