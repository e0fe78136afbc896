// Hopper's mainloop: one thread fills a ring of stages by TMA, and warpgroups empty it by wgmma.
#pragma once

#include "arch/async_copy.cuh"
#include "arch/mbarrier.cuh"
#include "layout/conjugation.cuh"
#include "mainloop/box_stage.cuh"

namespace gemmary {

// Each stage has a full barrier, which its copies complete, and an empty barrier, at which its
// consumers arrive when they have read it.
template <class Config>
class WarpSpecialized {
  using Params = typename Config::Params;
  using Place = ClusterPlace<Config>;
  using Group = typename Config::Warp;
  using Stage = BoxStage<Config>;
  using Sources = typename Config::Sources;
  static constexpr int kMostStages = Config::kMostStages;

 public:
  using Result = typename Config::Place::Result;
  static constexpr int kBarrierBytes = 16 * kMostStages;

  // The ring holds more stages of a tile that was fitted to fewer rows.
  GEMMARY_DEVICE explicit WarpSpecialized(const Params& params)
      : stage_bytes_(Stage::bytes(params)),
        stages_(min(+kMostStages, Config::kStages * Config::kStageBytes / stage_bytes_)) {}

  static GEMMARY_DEVICE void initialize_barriers(const Params& params) {
    for (int stage = 0; stage < kMostStages; ++stage) {
      arch::barrier_init(full_barrier(stage), 1 + Sources::gathering_threads(params));
      arch::barrier_init(empty_barrier(stage), Config::kWarpsPerTile * Place::kSize);
    }
  }

  GEMMARY_DEVICE void produce(const Params& params, const Work& work, bool is_first) {
    const Sources sources(params, work);
    if (is_first) {
      sources.prefetch(work);
      arch::await_previous_kernel();
    }
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, advance()) {
      arch::barrier_wait(empty_barrier(stage_), parity_ ^ 1);
      arch::barrier_arrive_expecting(full_barrier(stage_), sources.bytes(k_tile));
      sources.load(current(), k_tile, full_barrier(stage_));
    }
  }

  // The same for the rows that are read by index, of which each of some warps copies a share.
  GEMMARY_DEVICE void gather(const Params& params, const Work& work, int warp) {
    typename Sources::Gatherer gatherer(params, work, warp);
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, advance()) {
      arch::barrier_wait(empty_barrier(stage_), parity_ ^ 1);
      gatherer.copy(current(), k_tile);
      arch::arrive_after_copies(full_barrier(stage_));
    }
  }

  // Waits until every stage is empty. A block must outlive its partners' last arrivals.
  GEMMARY_DEVICE void drain() {
    if constexpr (Place::kSize > 1) {
#pragma unroll 1
      for (int i = 0; i < stages_; ++i, advance())
        arch::barrier_wait(empty_barrier(stage_), parity_ ^ 1);
    }
  }

  // Multiplies a job's stages into `result`. `on_issued` runs after the last wgmma starts.
  template <class OnIssued>
  GEMMARY_DEVICE void consume(const Params& params, const Work& work, typename Config::Place place,
                              Result& result, typename Config::KReduction& k_reduction,
                              OnIssued on_issued) {
    Group group(params, work, place);
    place.with_width(work, [&](auto width) {
      int held_stage = -1;
#pragma unroll Group::kUnrolledStages
      for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, advance()) {
        arch::barrier_wait(full_barrier(stage_), parity_);
        group.multiply(current(), k_tile, width);
        k_reduction.template add<Stage>(current(), k_tile);
        release(Group::kRunsAhead ? held_stage : stage_);
        if constexpr (Group::kRunsAhead) held_stage = stage_;
      }
      on_issued();
      arch::wgmma_wait<0>();
      release(held_stage);
    });
    group.collect(result, Conjugation::of(params));
  }

  // Steps over the stages of a tile that another consumer takes.
  GEMMARY_DEVICE void skip(const Work& work) {
    const int ahead = stage_ + work.k_end - work.k_begin;
    stage_ = ahead % stages_;
    parity_ ^= ahead / stages_ % 2;
  }

 private:
  GEMMARY_DEVICE Shared current() const { return {u32(stage_ * stage_bytes_)}; }
  static GEMMARY_DEVICE Shared full_barrier(int stage) {
    return Shared{Config::kBarrierOffset} + 8 * stage;
  }
  static GEMMARY_DEVICE Shared empty_barrier(int stage) {
    return full_barrier(kMostStages + stage);
  }

  GEMMARY_DEVICE void advance() {
    if (++stage_ == stages_) {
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

  int stage_bytes_, stages_;
  int stage_ = 0;
  int parity_ = 0;
};

}  // namespace gemmary
