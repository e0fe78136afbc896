// No pairing: each of B's columns gives one of D's.
//
// A pairing says which of B's columns go into each of D's, and where their sums lie on the way: in
// a tile of B, in a thread's accumulators, and in a matrix of partials. Every pairing has these
// members.
#pragma once

#include "scheduler/tiling.cuh"

namespace gemmary {

struct Whole {
  // The sums behind each element of D.
  static constexpr int kSums = 1;
  // The separate ranges of B's columns that make up a tile.
  static constexpr int kRanges = 1;

  // How far apart those ranges start in B.
  static GEMMARY_DEVICE int range_pitch(const Tiling&) { return 0; }

  // A tile of B is cut into spans of Span columns, each for one warp or warpgroup. This gives the
  // distance in B from the tile's first column to the one at `position` in the tile.
  template <int Span>
  static GEMMARY_DEVICE constexpr int column_in_b(int position, int /*range_pitch*/) {
    return position;
  }

  // The same for a span that TMA brings in Copies equal boxes: how much further along B one of them
  // lies than it does along the tile.
  template <int Span, int Copies>
  static GEMMARY_DEVICE int shift_of_copy(int /*copy*/, int /*range_pitch*/) {
    return 0;
  }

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

}  // namespace gemmary
