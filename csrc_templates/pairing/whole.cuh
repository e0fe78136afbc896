// No pairing: each of B's columns gives one of D's.
//
// A pairing says which of B's columns go into each of D's, and where their sums lie on the way: in
// a tile of B, in a thread's accumulators, and in a matrix of partials. Every pairing has the
// members of these three structs.
#pragma once

#include "layout/accumulators.cuh"
#include "layout/tensor_map.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// Where a tile of B comes from.
struct OneRange {
  // The separate ranges of B's columns that make up a tile.
  static constexpr int kRanges = 1;

  // The matrix that holds a range, its tensor map, and the column of it at which the range starts.
  template <class Params>
  static GEMMARY_DEVICE const auto& matrix_of(const Params& params, int /*range*/) {
    return params.b;
  }
  template <class Params>
  static GEMMARY_DEVICE const TensorMap& map_of(const Params& params, int /*range*/) {
    return params.b_map;
  }
  static GEMMARY_DEVICE int start_of(const Tiling&, int /*range*/) { return 0; }

  // A tile of B is cut into spans of Span columns, each for one warp or warpgroup. These give the
  // range that a position in the tile is from, and its distance from the tile's start in that.
  template <int Span>
  static GEMMARY_DEVICE constexpr int range_at(int /*position*/) {
    return 0;
  }
  template <int Span>
  static GEMMARY_DEVICE constexpr int distance_at(int position) {
    return position;
  }
};

// Where the sums behind an element of D lie, once they are arranged.
struct OneSum {
  static constexpr int kSums = 1;

  // Which of a thread's Count columns of accumulators holds sum `which` of its `column` of D.
  template <int Count>
  static GEMMARY_DEVICE constexpr int accumulator_of(int column, int /*which*/) {
    return column;
  }

  // The other way round: the column of D that an accumulator is for, and which of its sums it is.
  template <int Count>
  static GEMMARY_DEVICE constexpr int column_of(int accumulator) {
    return accumulator;
  }
  template <int Count>
  static GEMMARY_DEVICE constexpr int sum_of(int /*accumulator*/) {
    return 0;
  }

  // Where the partials of sum `which` start, in a row of `pitch` elements.
  static GEMMARY_DEVICE s64 partials_offset(int /*which*/, s64 /*pitch*/) { return 0; }
};

// How a mainloop's sums come into that order.
struct AsMultiplied {
  template <class Sums>
  using Result = Sums;

  // A result with its origins alone.
  template <class Sums>
  static GEMMARY_DEVICE const Sums& placed(const Sums& sums) {
    return sums;
  }
  template <class Sums>
  static GEMMARY_DEVICE Sums& arranged(Sums& sums) {
    return sums;
  }
};

struct Whole : OneRange, OneSum, AsMultiplied {};

// How many neighbouring columns of a range go into each of D's.
template <class Pairing>
constexpr int kColumnsPerOutput = Pairing::kSums / Pairing::kRanges;

}  // namespace gemmary
