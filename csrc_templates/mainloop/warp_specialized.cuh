// Hopper's mainloop: one thread fills a ring of stages by TMA, and warpgroups empty it by wgmma.
#pragma once

#include "arch/mbarrier.cuh"
#include "warp/group_place.cuh"

namespace gemmary {

template <class Config>
class WarpSpecialized {
  using Params = typename Config::Params;
  using Place = ClusterPlace<Config>;
  using Group = typename Config::Warp;
  using Sources = typename BoxStage<Config>::Sources;
  static constexpr int kStages = Config::kStages;

 public:
  using Result = typename GroupPlace<Config>::Result;
  static constexpr int kBarrierBytes = 16 * kStages;

  static GEMMARY_DEVICE void initialize_barriers() {
    for (int stage = 0; stage < kStages; ++stage) {
      arch::barrier_init(filled(stage), 1);
      arch::barrier_init(emptied(stage), Config::kWarpsPerTile * Place::kSize);
    }
  }

  // Memory would otherwise idle while the kernel before this one finishes.
  static GEMMARY_DEVICE void prefetch(const Params& params, const Work& work) {
    constexpr int kPrefetchBytes = 48 * 1024;
    const Sources sources(params, work);
#pragma unroll 1
    for (int k_tile = work.k_begin, bytes = 0; k_tile < work.k_end && bytes < kPrefetchBytes;
         ++k_tile, bytes += sources.bytes()) {
      sources.prefetch(k_tile);
    }
  }

  GEMMARY_DEVICE void produce(const Params& params, const Work& work) {
    const Sources sources(params, work);
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, advance()) {
      arch::barrier_wait(emptied(stage_), parity_ ^ 1);
      arch::barrier_arrive_expecting(filled(stage_), sources.bytes());
      sources.load(current(), k_tile, filled(stage_));
    }
  }

  // A block must outlive its partners' last arrivals on its barriers.
  GEMMARY_DEVICE void drain() {
    if constexpr (Place::kSize > 1) {
#pragma unroll 1
      for (int i = 0; i < kStages; ++i, advance()) arch::barrier_wait(emptied(stage_), parity_ ^ 1);
    }
  }

  // `on_issued` runs after the last wgmma starts.
  template <class OnIssued>
  GEMMARY_DEVICE void consume(const Params& params, const Work& work, GroupPlace<Config> place,
                              Result& result, OnIssued on_issued) {
    Group group(place);
    int held_stage = -1;
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, advance()) {
      arch::barrier_wait(filled(stage_), parity_);
      group.multiply(current());
      release(Group::kRunsAhead ? held_stage : stage_);
      if constexpr (Group::kRunsAhead) held_stage = stage_;
    }
    on_issued();
    arch::wgmma_wait<0>();
    release(held_stage);
    group.collect(result, Conjugation::of(params));
  }

  // Steps over the stages of a tile that another consumer takes.
  GEMMARY_DEVICE void skip(const Work& work) {
    const int ahead = stage_ + work.k_end - work.k_begin;
    stage_ = ahead % kStages;
    parity_ ^= ahead / kStages % 2;
  }

 private:
  GEMMARY_DEVICE Shared current() const { return {u32(stage_ * Config::kStageBytes)}; }
  static GEMMARY_DEVICE Shared filled(int stage) {
    return Shared{Config::kBarrierOffset} + 8 * stage;
  }
  static GEMMARY_DEVICE Shared emptied(int stage) { return filled(kStages + stage); }

  GEMMARY_DEVICE void advance() {
    if (++stage_ == kStages) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  // Each warp tells every block of the cluster, since any of them may refill the stage.
  static GEMMARY_DEVICE void release(int stage) {
    const int lane = arch::thread_index() % 32;
    if (stage < 0 || lane >= Place::kSize) return;
    if constexpr (Place::kSize == 1) {
      arch::barrier_arrive(emptied(stage));
    } else {
      arch::barrier_arrive_at(emptied(stage), lane);
    }
  }

  int stage_ = 0;
  int parity_ = 0;
};

}  // namespace gemmary
