// The second kernel of `split_k: parallel`: sums the slices in order, then applies the epilogue.
#pragma once

#include "epilogue/finish.cuh"

namespace gemmary {

// A warp takes 64 columns of one row at a time.
template <class Config>
class Reduce {
  using Sum = typename Config::Sum;
  using Pair = Vector<Sum, 2>;
  using Result = Accumulators<Sum, 1, 1, Axis<1, 1, 1>, Axis<2, 2, Config::kPieceWidth>>;
  static_assert(Config::kPieceWidth == 64);

 public:
  static GEMMARY_DEVICE void run(const typename Config::Params& params) {
    const Tiling& tiling = params.tiling;
    const int warp = arch::thread_index() / 32, lane = arch::thread_index() % 32;
    const s64 slice_stride = params.problem.m * params.partials.row_stride;
    arch::await_previous_kernel();
    Finisher<Config, Result> finisher(params, warp);

    // Blocks come first in the dealing, so that a small D still spreads over the card.
    const int warps = Config::kThreads / 32 * arch::block_count();
    for (int job = warp * arch::block_count() + arch::block_index(); job < tiling.tile_count; job += warps) {
      const Work work{tiling.batch_of(job), tiling.position_of(job) * MatrixCoord{1, 64}};
      Result result{{}, {0, 0}, {0, 2 * lane}};
      const MatrixCoord at = work.origin + result.lane_origin;
      if (at < params.problem.mn()) {
        const Sum* slice = params.partials.address(work.batch, at);
        int left = tiling.slices.value;
        for (; left > 24; left -= kDeep) add_slices<kDeep>(result, slice, slice_stride, left);
        for (; left > 0; left -= 8) add_slices<8>(result, slice, slice_stride, left);
      }
      finisher.finish(params, work, result);
    }
  }

 private:
  static constexpr int kDeep = 128 / sizeof(Sum);

  // All the loads go out before the first addition.
  template <int Count>
  static GEMMARY_DEVICE void add_slices(Result& result, const Sum*& slice, s64 stride, int left) {
    Pair pairs[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i, slice += stride) {
      pairs[i] = i < left ? arch::load_global<Pair>(slice) : Pair{};
    }
#pragma unroll
    for (const Pair& pair : pairs) {
      result.sums[0] += pair[0];
      result.sums[1] += pair[1];
    }
  }
};

}  // namespace gemmary
