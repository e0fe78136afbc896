// `split_k: none`, and what the other modes start from.
//
// A split stands between a mainloop and an epilogue. Each warp brings `combine` its sums over one
// slice of K. For each element of D exactly one warp gets true, and then holds the complete sums,
// added in the order of K. With one slice, every mode is a plain product.
#pragma once

#include "arch/thread.cuh"
#include "layout/partials.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config>
struct NoSplit {
  using Params = typename Config::Params;
  static constexpr bool kSlicesAreNeighbours = false;

  // The number by which the scheduler knows this block. The whole block calls it.
  static GEMMARY_DEVICE int number_block(const Params&) { return arch::block_index(); }

  // `warp` counts among the Config::kWarpsPerTile that hold the tile's sums.
  template <class Result>
  static GEMMARY_DEVICE bool combine(const Params&, const Work&, int /*warp*/, Result&) {
    return true;
  }

  // For the block's other warps.
  static GEMMARY_DEVICE void stand_by(const Params&) {}

 protected:
  static GEMMARY_DEVICE int lane() { return arch::thread_index() % 32; }

  template <class Result>
  static GEMMARY_DEVICE bool touches_d(const Params& params, const Work& work,
                                       const Result& result) {
    return work.origin + result.warp_origin < params.problem.mn();
  }
};

}  // namespace gemmary
