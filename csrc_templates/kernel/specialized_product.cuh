// A persistent product whose warps have roles: consumer warpgroups first, then the producer.
#pragma once

#include "arch/async_copy.cuh"
#include "arch/mbarrier.cuh"
#include "arch/tma.cuh"
#include "encoding/outer_scales.cuh"
#include "epilogue/finish.cuh"
#include "mainloop/k_reduction.cuh"

namespace gemmary {

template <class Config>
class SpecializedProduct {
  using Params = typename Config::Params;
  using Mainloop = typename Config::Mainloop;
  using Scheduler = typename Config::Scheduler;
  using Split = typename Config::Split;
  using Pairing = typename Config::Pairing;
  using Sums = typename Mainloop::Result;
  using Result = typename Pairing::template Result<Sums>;

  static constexpr int kConsumerWarps = 4 * Config::kConsumers;
  static constexpr int kWarpsPerTile = Config::kWarpsPerTile;
  // Two consumers take alternate tiles, so that one's epilogue hides behind the other's mainloop.
  static constexpr bool kPingPong = kConsumerWarps > kWarpsPerTile;
  static constexpr bool kMovesRegisters = Config::kConsumerRegisters > 0;

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    // The shuffle shows the compiler that the value is the same in every lane.
    const int warp = arch::shuffle(arch::thread_index() / 32, 0);
    if (warp == kConsumerWarps && arch::elect_lane()) prepare(params);
    if constexpr (ClusterPlace<Config>::kSize > 1) {
      arch::sync_cluster();
    } else {
      arch::sync_block();
    }
    // Each role gets as far as it can without touching global memory, and only then awaits the
    // kernel before this one.
    const Scheduler scheduler(params, Split::number_block(params));
    if (warp >= kConsumerWarps) {
      if constexpr (kMovesRegisters) arch::release_registers<Config::kProducerRegisters>();
      if (warp == kConsumerWarps && arch::elect_lane()) produce(params, scheduler);
      if constexpr (Config::Sources::kMayGather) {
        if (warp > kConsumerWarps && Config::Sources::gathering_threads(params))
          gather(params, scheduler, warp - kConsumerWarps - 1);
      }
      arch::sync_warp();
      Split::stand_by(params);
    } else {
      if constexpr (kMovesRegisters) arch::claim_registers<Config::kConsumerRegisters>();
      consume(params, scheduler, warp);
    }
  }

 private:
  static GEMMARY_DEVICE Shared turn_of(int consumer) {
    return Shared{Config::kBarrierOffset + Mainloop::kBarrierBytes} + 8 * consumer;
  }

  static GEMMARY_DEVICE void prepare(const Params& params) {
    arch::prefetch_map(params.a_map);
    for (int range = 0; range < Pairing::kRanges; ++range)
      arch::prefetch_map(Pairing::map_of(params, range));
    Mainloop::initialize_barriers(params);
    if constexpr (kPingPong) {
      arch::barrier_init(turn_of(0), 128);
      arch::barrier_init(turn_of(1), 128);
    }
    arch::fence_barrier_init();
  }

  static GEMMARY_DEVICE void produce(const Params& params, Scheduler scheduler) {
    Mainloop mainloop(params);
    bool is_first = true;
    for (Work work; scheduler.next(work); is_first = false)
      mainloop.produce(params, work, is_first);
    mainloop.drain();
  }

  static GEMMARY_DEVICE void gather(const Params& params, Scheduler scheduler, int warp) {
    Mainloop mainloop(params);
    for (Work work; scheduler.next(work);) mainloop.gather(params, work, warp);
    arch::commit_copies();
    arch::await_copies<0>();
  }

  static GEMMARY_DEVICE void consume(const Params& params, Scheduler scheduler, int warp) {
    const int team = kPingPong ? warp / kWarpsPerTile : 0;
    const int member = kPingPong ? warp % kWarpsPerTile : warp;
    const typename Config::Place place(params, member);
    Config::Warp::begin(place);
    Mainloop mainloop(params);
    Finisher<Config, Result> finisher(params, warp);
    Work work;
    for (int job = 0; scheduler.next(work); ++job) {
      if (kPingPong && job % 2 != team) {
        mainloop.skip(work);
        continue;
      }
      Sums sums;
      place.set_origins(sums);
      finisher.fetch_ahead(params, work, Pairing::placed(sums));
      OuterScales<Config>::prefetch(params, work);
      // The first consumer's first turn needs no arrival.
      if constexpr (kPingPong) arch::barrier_wait(turn_of(team), (job / 2 + team + 1) % 2);
      typename Config::KReduction k_reduction(params, work, member);
      mainloop.consume(params, work, place, sums, k_reduction, [&] {
        if constexpr (kPingPong) arch::barrier_arrive(turn_of(team ^ 1));
      });
      arch::await_previous_kernel();
      k_reduction.store(params, work);
      auto&& result = Pairing::arranged(sums);
      OuterScales<Config>::apply(params, work, result);
      if (const BandSet bands = Split::combine(params, work, member, result))
        finisher.finish(params, work, result, bands);
    }
    if (team > 0) Split::stand_by(params);
    finisher.drain();
  }
};

}  // namespace gemmary
