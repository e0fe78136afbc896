// `split_k: cluster`: a tile's slices are one cluster, and meet in its shared memory.
#pragma once

#include "arch/memory.cuh"
#include "split/no_split.cuh"

namespace gemmary {

template <class Config>
struct ClusterSplit : NoSplit<Config> {
  using Params = typename Config::Params;
  static constexpr bool kSlicesAreNeighbours = true;

  template <class Result>
  static GEMMARY_DEVICE bool combine(const Params& params, const Work& work, int warp,
                                     Result& result) {
    const Divisor& slices = params.tiling.slices;
    if (slices.value == 1) return true;
    using Stored = Partials<Result>;
    const int lane = ClusterSplit::lane();
    const Shared slot{u32(warp * Stored::kWarpBytes)};
    const bool matters = ClusterSplit::touches_d(params, work, result);
    // The ranks deal out the warps' shares of the tile.
    const bool finishes = matters && slices.remainder(warp) == work.slice;

    // The slots lie over the stages, which a slower warp may still be reading.
    arch::sync_threads(1, 32 * Config::kWarpsPerTile);
    if (matters) {
      Stored::put(result, lane,
                  [&](u32 at, auto values) { arch::store_shared(slot + at, values); });
    }
    arch::sync_cluster();
    if (finishes) {
      result.clear();
      // Small sums leave registers for several ranks' loads in flight.
      constexpr int kUnroll = max(1, min(4, 64 / Result::kCount));
#pragma unroll kUnroll
      for (int rank = 0; rank < slices.value; ++rank) {
        Stored::add(result, lane, [&](u32 at) {
          return arch::load_shared_at<typename Stored::Values>(slot + at, rank);
        });
      }
    }
    // No block may exit, or reuse its slots, while another still reads them.
    arch::sync_cluster();
    return finishes;
  }

  static GEMMARY_DEVICE void stand_by(const Params& params) {
    if (params.tiling.slices.value == 1) return;
    arch::sync_cluster();
    arch::sync_cluster();
  }
};

}  // namespace gemmary
