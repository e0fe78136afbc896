// `operands: straight`: which share of the block's tile a warpgroup computes, and where wgmma
// leaves its sums. Every place has these members, in which A and B are wgmma's.
//
// To wgmma a complex operand is a real one with two lines, real and imaginary, for each position.
// So it yields all four products of the parts, and they are combined once, at the end.
#pragma once

#include "layout/accumulators.cuh"
#include "layout/conjugation.cuh"
#include "mainloop/box_stage.cuh"
#include "warp/registers.cuh"

namespace gemmary {

template <class Config>
struct GroupPlace {
  using Sum = typename Config::Sum;
  using GroupTile = typename Config::WarpTile;
  using Stage = BoxStage<Config>;
  using A = typename Stage::A;
  using B = typename Stage::B;
  static constexpr int kParts = kPartsOf<Sum>;
  static constexpr int kBandRows = 64 / kParts, kBands = GroupTile::kM / kBandRows;
  static constexpr int kGroupRows = Config::Tile::kM / GroupTile::kM;
  using Result = Accumulators<Sum, kBands, kBandRows, Axis<2 / kParts, 1, 8>,
                              Axis<GroupTile::kN / 4, 2 / kParts, 8 / kParts>>;

  int warp;  // among those that share the tile

  GEMMARY_DEVICE GroupPlace(const typename Config::Params&, int warp) : warp(warp) {}

  GEMMARY_DEVICE MatrixCoord corner() const {
    return MatrixCoord{warp / 4 % kGroupRows, warp / 4 / kGroupRows} * GroupTile::mn();
  }

  // Where the warpgroup's operands start in a stage, and the steps from there to an instruction's.
  GEMMARY_DEVICE Shared start_of_a() const { return {A{}.offset(corner().row, 0)}; }
  GEMMARY_DEVICE Shared start_of_b() const {
    return {Stage::kOffsetOfB + B{}.offset(corner().column, 0)};
  }
  GEMMARY_DEVICE u32 step_in_a(int band, int k) const { return A{}.offset(kBandRows * band, k); }
  GEMMARY_DEVICE u32 step_in_b(int k) const { return B{}.offset(0, k); }

  // For real elements: the thread's first row of the tile and its first column of each range of B,
  // and the step from there to the i-th sum in a band's registers, and the range that that is in.
  GEMMARY_DEVICE MatrixCoord origin() const {
    return corner() + MatrixCoord{warp % 4 * 16, 0} + quad_origin(arch::thread_index() % 32);
  }
  static GEMMARY_DEVICE constexpr MatrixCoord step_of(int band, int i) {
    return {64 * band + i / 2 % 2 * 8, i / 4 * 8 % kRangeColumns + i % 2};
  }
  static GEMMARY_DEVICE constexpr int range_of(int, int i) { return i / 4 * 8 / kRangeColumns; }

  // Calls run(Width<N>{}), with wgmma's N for this tile.
  template <class Run>
  static GEMMARY_DEVICE void with_width(const Work&, Run run) {
    run(Width<GroupTile::kN * kParts>{});
  }

  GEMMARY_DEVICE void set_origins(Result& result) const {
    const int lane = arch::thread_index() % 32;
    result.warp_origin = corner() + MatrixCoord{warp % 4 * kBandRows / 4, 0};
    result.lane_origin =
        kParts == 1 ? quad_origin(lane) : MatrixCoord{lane / 8 + (lane & 4), lane % 4};
  }

  // sum_at(band, i) is the i-th sum in a band's registers.
  template <class SumAt>
  static GEMMARY_DEVICE void collect(Result& result, Conjugation conjugation, SumAt sum_at) {
    result.fill([&](int band, int row, int column) {
      if constexpr (kParts == 1) {
        return sum_at(band, column / 2 * 4 + 2 * row + column % 2);
      } else {
        const int i = 4 * column;
        return combined({sum_at(band, i), sum_at(band, i + 1)},
                        {sum_at(band, i + 2), sum_at(band, i + 3)}, conjugation);
      }
    });
  }

 private:
  static constexpr int kRangeColumns = GroupTile::kN / Config::Pairing::kRanges;

  // Lanes four apart hold B times the real and the imaginary part of the same two rows of A.
  // Each takes one of the rows.
  static GEMMARY_DEVICE Sum combined(Sum upper, Sum lower, Conjugation conjugation) {
    const int lane = arch::thread_index() % 32;
    const bool has_imag = lane & 4;
    const Sum other = arch::shuffle(has_imag ? upper : lower, lane ^ 4);
    return conjugation.combined(has_imag ? other : upper, has_imag ? lower : other);
  }
};

}  // namespace gemmary
