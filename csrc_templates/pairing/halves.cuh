// The pairing of `acc_left` and `acc_right`: column j of D comes from column j of each half of B.
//
// A span of a tile holds some columns of B's left half, and then the same columns of its right
// half. So do a thread's accumulators, and a row of partials. pairing/whole.cuh explains the
// members.
#pragma once

#include "pairing/whole.cuh"

namespace gemmary {

// The right half has a matrix of its own, which is B again if B is one array.
struct TwoRanges {
  static constexpr int kRanges = 2;

  template <class Params>
  static GEMMARY_DEVICE const auto& matrix_of(const Params& params, int range) {
    return range ? params.b_right : params.b;
  }
  template <class Params>
  static GEMMARY_DEVICE const TensorMap& map_of(const Params& params, int range) {
    return range ? params.b_right_map : params.b_map;
  }
  static GEMMARY_DEVICE int start_of(const Tiling& tiling, int range) {
    return range * tiling.right_half;
  }

  template <int Span>
  static GEMMARY_DEVICE constexpr int range_at(int position) {
    return position / (Span / 2) % 2;
  }
  template <int Span>
  static GEMMARY_DEVICE constexpr int distance_at(int position) {
    return position / Span * (Span / 2) + position % (Span / 2);
  }
};

struct TwoSums {
  static constexpr int kSums = 2;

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

struct Halves : TwoRanges, TwoSums, AsMultiplied {};

}  // namespace gemmary
