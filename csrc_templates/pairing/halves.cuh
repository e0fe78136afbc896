// The pairing of `acc_left` and `acc_right`: column j of D comes from column j of each half of B.
//
// A span of a tile holds some columns of B's left half, and then the same columns of its right
// half. So do a thread's accumulators, and a row of partials. pairing/whole.cuh explains the
// members.
#pragma once

#include "scheduler/tiling.cuh"

namespace gemmary {

struct Halves {
  static constexpr int kSums = 2;
  static constexpr int kRanges = 2;

  static GEMMARY_DEVICE int range_pitch(const Tiling& tiling) { return tiling.right_half; }

  template <int Span>
  static GEMMARY_DEVICE constexpr int column_in_b(int position, int range_pitch) {
    constexpr int kHalf = Span / 2;
    return position / Span * kHalf + position % kHalf + position / kHalf % 2 * range_pitch;
  }

  template <int Span, int Copies>
  static GEMMARY_DEVICE int shift_of_copy(int copy, int range_pitch) {
    return copy >= Copies / 2 ? range_pitch - Span / 2 : 0;
  }

  template <int Count>
  static GEMMARY_DEVICE constexpr int accumulator_of(int column, int which) {
    return which * (Count / 2) + column;
  }

  template <int Count>
  static GEMMARY_DEVICE constexpr int column_of(int accumulator) {
    return accumulator % (Count / 2);
  }
  template <int Count>
  static GEMMARY_DEVICE constexpr int sum_of(int accumulator) {
    return accumulator / (Count / 2);
  }

  static GEMMARY_DEVICE s64 partials_offset(int which, s64 pitch) { return which * (pitch / 2); }
};

}  // namespace gemmary
