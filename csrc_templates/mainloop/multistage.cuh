// A ring of stages in shared memory, filled by cp.async several tiles ahead.
#pragma once

#include "arch/async_copy.cuh"
#include "mainloop/tile_iterators.cuh"

namespace gemmary {

template <class Config>
class Multistage {
  using Warp = typename Config::Warp;
  static constexpr int kStages = Config::kStages, kLastStep = Warp::kSteps - 1;

 public:
  static GEMMARY_DEVICE void run(const typename Config::Params& params, const Work& work,
                                 Warp& warp, typename Config::KReduction& k_reduction) {
    // Each instruction that masks a copy takes the place of one of SIMT's multiplications.
    if constexpr (Config::kIsSimt) {
      if (TileIterators<Config>::has_whole_tiles(params, work))
        return run_tiles<true>(params, work, warp, k_reduction);
    }
    run_tiles<false>(params, work, warp, k_reduction);
  }

 private:
  template <bool AreWhole>
  static GEMMARY_DEVICE void run_tiles(const typename Config::Params& params, const Work& work,
                                       Warp& warp, typename Config::KReduction& k_reduction) {
    typename Config::Sources tiles(params, work);
    Stage<Config> reading{0}, writing{0};
    // A tile's copies are spread over the steps, so that they queue behind no one burst.
    const auto copy_share = [&](int k_tile, int share) {
      copy<AreWhole>(tiles.a, writing.a(), share, k_tile < work.k_end);
      copy<AreWhole>(tiles.b, writing.b(), share, k_tile < work.k_end);
    };
    const auto close_stage = [&] {
      arch::commit_copies();
      tiles.a.advance();
      tiles.b.advance();
      writing = writing.next();
    };
    const auto await_stage = [] {
      arch::await_copies<kStages - 2>();
      arch::sync_block();
    };

#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage) {
#pragma unroll
      for (int share = 0; share < kLastStep; ++share) copy_share(work.k_begin + stage, share);
      close_stage();
    }
    await_stage();
    warp.load(reading, 0);
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile) {
      k_reduction.template add<Stage<Config>>(reading.a(), k_tile);
#pragma unroll
      for (int step = 0; step < kLastStep; ++step) {
        warp.load(reading, step + 1);
        copy_share(k_tile + kStages - 1, step);
        warp.multiply(step);
      }
      close_stage();
      await_stage();
      warp.load(reading = reading.next(), 0);
      warp.multiply(kLastStep);
    }
    // The copies past the end still write zeros, and the epilogue reuses their memory.
    arch::await_copies<0>();
  }

  template <bool IsWhole, class Iterator>
  static GEMMARY_DEVICE void copy(const Iterator& iterator, Shared tile, int share, bool exists) {
    constexpr int kSize = sizeof(typename Iterator::Element);
    if (!iterator.is_active()) return;
#pragma unroll
    for (int access = 0; access < Iterator::kAccesses; ++access) {
      if (access * kLastStep / Iterator::kAccesses != share) continue;
      const int valid = IsWhole ? exists * Iterator::kVector : iterator.valid(access);
      arch::copy_async<Iterator::kVector * kSize>(iterator.place(tile, access),
                                                  iterator.address(access), valid * kSize);
    }
  }
};

}  // namespace gemmary
