// `operands: swapped`: B is wgmma's A, and A is its B. So a tile's rows are wgmma's N, which comes
// in steps of 8, and each tile takes the narrowest instruction that covers it.
//
// The sums keep D's own rows and columns, so splits and epilogues need not know of the exchange.
// warp/group_place.cuh explains the members.
#pragma once

#include "layout/accumulators.cuh"
#include "layout/conjugation.cuh"
#include "mainloop/box_stage.cuh"
#include "warp/registers.cuh"

namespace gemmary {

template <class Config>
class SwappedPlace {
  using Tile = typename Config::Tile;
  using Stage = BoxStage<Config>;
  static constexpr int kRanges = Config::Pairing::kRanges, kUnit = Config::kRowUnit;
  static constexpr int kHeight = Config::kPieceHeight, kColumns = Config::WarpTile::kN / kRanges;

 public:
  using A = typename Stage::B;
  using B = typename Stage::A;
  static constexpr int kBands = Config::WarpTile::kN / 64;
  // A warp has 16 columns of each instruction's 64, and four neighbouring lanes share a column.
  using Result =
      Accumulators<typename Config::Sum, Tile::kM / kHeight, kHeight, Axis<kHeight / 4, 2, 8>,
                   Strips<Axis<2, 1, 8>, kBands, 64>, 28, kUnit, Config::kCrewWarps>;

  GEMMARY_DEVICE SwappedPlace(const typename Config::Params& params, int warp)
      : b_(Stage::tile_of_a(params)), warp_(warp) {}

  GEMMARY_DEVICE Shared start_of_a() const { return {A{}.offset(warp_ / 4 * kColumns, 0)}; }
  GEMMARY_DEVICE Shared start_of_b() const { return {Stage::kOffsetOfA}; }
  GEMMARY_DEVICE u32 step_in_a(int band, int k) const {
    return A{}.offset(64 * band / kColumns * (Tile::kN / kRanges) + 64 * band % kColumns, k);
  }
  GEMMARY_DEVICE u32 step_in_b(int k) const { return b_.offset(0, k); }

  GEMMARY_DEVICE MatrixCoord origin() const {
    const MatrixCoord in_wgmma = quad_origin(arch::thread_index() % 32);
    return {in_wgmma.column, warp_ / 4 * kColumns + warp_ % 4 * 16 + in_wgmma.row};
  }
  static GEMMARY_DEVICE constexpr MatrixCoord step_of(int band, int i) {
    return {i / 4 * 8 + i % 2, 64 * band % kColumns + i / 2 % 2 * 8};
  }
  static GEMMARY_DEVICE constexpr int range_of(int band, int) { return 64 * band / kColumns; }

  template <int First = 1, int Count = Tile::kM / kUnit, class Run>
  static GEMMARY_DEVICE void with_width(const Work& work, Run run) {
    if constexpr (Count == 1) {
      run(Width<First * kUnit>{});
    } else if (work.end.row - work.origin.row <= (First + Count / 2 - 1) * kUnit) {
      with_width<First, Count / 2>(work, run);
    } else {
      with_width<First + Count / 2, Count - Count / 2>(work, run);
    }
  }

  GEMMARY_DEVICE void set_origins(Result& result) const {
    const MatrixCoord in_wgmma = quad_origin(arch::thread_index() % 32);
    result.warp_origin = {0, warp_ / 4 * kColumns + warp_ % 4 * 16};
    result.lane_origin = {in_wgmma.column, in_wgmma.row};
  }

  template <class SumAt>
  static GEMMARY_DEVICE void collect(Result& result, Conjugation, SumAt sum_at) {
    result.fill([&](int band, int row, int column) {
      return sum_at(column / 2, band * kHeight / 2 + row / 2 * 4 + column % 2 * 2 + row % 2);
    });
  }

 private:
  B b_;
  int warp_;
};

}  // namespace gemmary
