// The arrays that give an operand's codes their values: its scales, its zero points and so on.
//
// Each has one element for each block of the operand. A line is one position along M or N, and the
// array has a row for each block of K and a column for each block of lines.
#pragma once

#include "arch/memory.cuh"
#include "pairing/whole.cuh"

namespace gemmary {

// As a block's side, this covers any operand's.
constexpr u32 kWholeSide = 1u << 31;

// The generated file derives from this. It adds `matrix(params, range)`, and `start(params, range)`
// for the line at which a range of the operand starts.
template <class T, u32 Lines, u32 Depth>
struct Blocks {
  using Element = T;
  static constexpr u32 kLines = Lines, kDepth = Depth;
  static constexpr bool kExists = true, kVariesAlongK = Depth != kWholeSide, kIsStaged = false;

  static GEMMARY_DEVICE MatrixCoord block_of(u32 line, u32 k) {
    return {int(k / Depth), int(line / Lines)};
  }
};

struct NoBlocks : Blocks<u8, kWholeSide, kWholeSide> {
  static constexpr bool kExists = false;
};

// An operand that is stored as its values. The generated file's A and B override what they have.
struct Unscaled {
  // How many of its elements share the unit that stores them, for each of A's that do.
  static constexpr int kPacking = 1;
  using Scales = NoBlocks;
  using ZeroPoints = NoBlocks;
  // A call may leave this one out.
  using TensorScale = NoBlocks;
};

// The most steps of K, out of Most, that always lie in one block of each array.
template <int Most, class... Arrays>
GEMMARY_DEVICE constexpr int common_run() {
  const u32 depths = (Most | ... | Arrays::kDepth);
  return depths & -depths;
}

// Reads an array where it lies in global memory, for a job's lines of A or of B.
template <class Config>
struct BlockReader {
  static constexpr int kStride = kColumnsPerOutput<typename Config::Pairing>;

  const typename Config::Params& params;
  Batch batch;

  // Lines past the edge reach no result, so they read the last one's element.
  template <class Array>
  GEMMARY_DEVICE auto* place_in_a(int row, int k = 0) const {
    const int line = min(row, params.problem.m - 1);
    return Array::matrix(params, 0).address(batch, Array::block_of(line, k));
  }

  // `column` counts from the start of the range.
  template <class Array>
  GEMMARY_DEVICE auto* place_in_b(int range, int column, int k = 0) const {
    const int line = Array::start(params, range) + min(column, params.problem.n * kStride - 1);
    return Array::matrix(params, range).address(batch, Array::block_of(line, k));
  }

  // Past the end of K there is no block.
  template <class T>
  GEMMARY_DEVICE T load(const T* place, int k) const {
    return k < params.problem.k ? arch::load_global<T>(place) : T{};
  }
};

}  // namespace gemmary
