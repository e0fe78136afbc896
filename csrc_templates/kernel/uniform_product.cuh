// A product in which every warp both loads and multiplies: the portable mainloops' kernel.
#pragma once

#include "encoding/outer_scales.cuh"
#include "epilogue/finish.cuh"
#include "layout/partials.cuh"
#include "mainloop/k_reduction.cuh"
#include "warp/place.cuh"

namespace gemmary {

template <class Config>
class UniformProduct {
  using Warp = typename Config::Warp;
  using Pairing = typename Config::Pairing;
  using Result = typename Pairing::template Result<typename Warp::Result>;
  using Place = WarpPlace<Config>;
  using Params = typename Config::Params;
  using Scheduler = typename Config::Scheduler;
  using Split = typename Config::Split;

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    arch::await_previous_kernel();
    Scheduler scheduler(params, Split::number_block(params));
    for (Work work; scheduler.next(work);) {
      compute(params, work);
      // A loop that cannot repeat would still cost registers.
      if constexpr (!Scheduler::kAlwaysRepeats) return;
      arch::sync_block();
    }
  }

 private:
  static GEMMARY_DEVICE void compute(const Params& params, const Work& work) {
    const Place place;
    Warp warp(params, work, place);
    typename Config::KReduction k_reduction(params, work, arch::thread_index() / 32);
    const bool is_reconstructed = Config::Reconstruction::applies(params);
    if (!is_reconstructed) Config::Mainloop::run(params, work, warp, k_reduction);
    k_reduction.store(params, work);
    // From here on the stages' memory is reused.
    arch::sync_block();
    typename Warp::Result sums;
    sums.warp_origin = {place.origin().m, place.origin().n / Pairing::kRanges};
    warp.collect(place, sums);
    if (is_reconstructed) Config::Reconstruction::run(params, work, sums);
    auto&& result = Pairing::arranged(sums);
    OuterScales<Config>::apply(params, work, result);
    add_partitions(place, result);
    if (place.partition() > 0) {
      Split::stand_by(params);
    } else if (const BandSet bands = Split::combine(params, work, place.member(), result)) {
      Finisher<Config, Result> finisher(params, place.member());
      finisher.fetch_ahead(params, work, result);
      finisher.finish(params, work, result, bands);
    }
  }

  // Adds the other partitions of K to the first one's sums, in order.
  static GEMMARY_DEVICE void add_partitions(Place place, Result& result) {
    using Stored = Partials<Result>;
    const Shared slot{u32(place.member() * Stored::kWarpBytes)};
#pragma unroll 1
    for (int partition = 1; partition < Place::kPartitions; ++partition) {
      if (place.partition() == partition) {
        Stored::put(result, kAllBands, place.lane,
                    [&](u32 at, auto values) { arch::store_shared(slot + at, values); });
      }
      arch::sync_block();
      if (place.partition() == 0) {
        Stored::add(result, kAllBands, place.lane,
                    [&](u32 at) { return arch::load_shared<typename Stored::Values>(slot + at); });
      }
      arch::sync_block();
    }
  }
};

}  // namespace gemmary
