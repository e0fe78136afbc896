// Hopper's mainloop: one thread fills a ring of stages by TMA, and warpgroups empty it by wgmma.
#pragma once

#include "arch/mbarrier.cuh"
#include "warp/group_place.cuh"

namespace gemmary {

// Each stage has a full barrier, which TMA's bytes complete, and an empty barrier, at which its
// consumers arrive when they have read it.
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
      arch::barrier_init(full_barrier(stage), 1);
      arch::barrier_init(empty_barrier(stage), Config::kWarpsPerTile * Place::kSize);
    }
  }

  // Brings a job's first tiles into L2. Memory would otherwise idle while the kernel before this
  // one finishes.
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
      arch::barrier_wait(empty_barrier(stage_), parity_ ^ 1);
      arch::barrier_arrive_expecting(full_barrier(stage_), sources.bytes());
      sources.load(current(), k_tile, full_barrier(stage_));
    }
  }

  // Waits until every stage is empty. A block must outlive its partners' last arrivals.
  GEMMARY_DEVICE void drain() {
    if constexpr (Place::kSize > 1) {
#pragma unroll 1
      for (int i = 0; i < kStages; ++i, advance())
        arch::barrier_wait(empty_barrier(stage_), parity_ ^ 1);
    }
  }

  // Multiplies a job's stages into `result`. `on_issued` runs after the last wgmma starts.
  template <class OnIssued>
  GEMMARY_DEVICE void consume(const Params& params, const Work& work, GroupPlace<Config> place,
                              Result& result, OnIssued on_issued) {
    Group group(place);
    int held_stage = -1;
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, advance()) {
      arch::barrier_wait(full_barrier(stage_), parity_);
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
  static GEMMARY_DEVICE Shared full_barrier(int stage) {
    return Shared{Config::kBarrierOffset} + 8 * stage;
  }
  static GEMMARY_DEVICE Shared empty_barrier(int stage) { return full_barrier(kStages + stage); }

  GEMMARY_DEVICE void advance() {
    if (++stage_ == kStages) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  // Marks a stage empty. Each warp tells every block of the cluster, since any of them may refill
  // the stage.
  static GEMMARY_DEVICE void release(int stage) {
    const int lane = arch::thread_index() % 32;
    if (stage < 0 || lane >= Place::kSize) return;
    if constexpr (Place::kSize == 1) {
      arch::barrier_arrive(empty_barrier(stage));
    } else {
      arch::barrier_arrive_at(empty_barrier(stage), lane);
    }
  }

  int stage_ = 0;
  int parity_ = 0;
};

}  // namespace gemmary
