// `split_k: none`, and what the other modes start from.
//
// A split stands between a mainloop and an epilogue. Each warp brings `combine` its sums over one
// slice of K, and learns which of its bands to finish. Each element of D falls to exactly one warp,
// which then holds the complete sum, added in the order of K. With one slice, every mode is a plain
// product.
#pragma once

#include "arch/thread.cuh"
#include "layout/partials.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config>
struct NoSplit {
  using Params = typename Config::Params;
  static constexpr bool kSlicesAreNeighbours = false, kCutsTilesAlike = true;

  // The number by which the scheduler knows this block. The whole block calls it.
  static GEMMARY_DEVICE int number_block(const Params&) { return arch::block_index(); }

  // `warp` counts among the Config::kWarpsPerTile that hold the tile's sums.
  template <class Result>
  static GEMMARY_DEVICE BandSet combine(const Params&, const Work&, int /*warp*/, Result&) {
    return kAllBands;
  }

  // For the block's other warps.
  static GEMMARY_DEVICE void stand_by(const Params&) {}

 protected:
  static GEMMARY_DEVICE int lane() { return arch::thread_index() % 32; }

  // The bands that hold some of D. The warps of a crew agree on them. An empty band counts too
  // if it has a reduction's slot to fill.
  template <class Result>
  static GEMMARY_DEVICE BandSet bands_in_d(const Work& work, const Result& result) {
    const MatrixCoord room = work.end - work.origin;
    constexpr bool kNeedsColumns = Result::kCrewWarps == 1 && !Config::kReducesColumns;
    if (kNeedsColumns && result.warp_origin.column >= room.column) return 0;
    const int bands = Config::kReducesRows ? Result::kBands : result.bands_within(room.row);
    return BandSet((u64(1) << bands) - 1);
  }
};

}  // namespace gemmary
