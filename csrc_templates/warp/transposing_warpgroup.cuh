// A warpgroup that loads a tf32 B which lies across K into registers, and gives it to wgmma as its
// A. From shared memory, wgmma reads tf32 only along K.
#pragma once

#include "arch/wgmma.cuh"
#include "warp/swapped_sums.cuh"

namespace gemmary {

template <class Config>
class TransposingWarpgroup {
  using Instruction = typename Config::Instruction;
  using Place = SwappedPlace<Config>;
  static constexpr int kBands = Place::kBands, kSteps = Config::Tile::kK / Instruction::kK;

 public:
  // The tensor cores work for another warpgroup while this one loads.
  static constexpr bool kRunsAhead = false;
  static constexpr int kUnrolledStages = 1;

  static GEMMARY_DEVICE void begin(Place) {}

  GEMMARY_DEVICE TransposingWarpgroup(const typename Config::Params&, const Work&, Place place)
      : place_(place), tokens_(Place::B::describe(place.start_of_b())) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int k = arch::thread_index() % 4 + 4 * (i / 2 ^ is_odd());
      starts_[i] = BoxStage<Config>::template offset<false>({place.origin().column + i % 2 * 8, k});
    }
    sums_.pin();
  }

  template <int N>
  GEMMARY_DEVICE void multiply(Shared stage, int /*k_tile*/, Width<N>) {
    u32 fragments[kSteps][kBands][4];
#pragma unroll
    for (int i = 0; i < kSteps * kBands; ++i) {
      const int step = i / kBands, band = i % kBands;
      load(stage + place_.step_in_a(band, step * Instruction::kK), fragments[step][band]);
    }
    sums_.template pin<N>();
    arch::wgmma_fence();
#pragma unroll
    for (int i = 0; i < kSteps * kBands; ++i) {
      const int step = i / kBands, band = i % kBands;
      const u64 b = tokens_ + (stage.offset + place_.step_in_b(step * Instruction::kK)) / 16;
      Instruction::template issue<N>(sums_.bands[band], fragments[step][band], b, true);
    }
    arch::wgmma_commit();
    arch::wgmma_wait<0>();
  }

  GEMMARY_DEVICE void collect(typename Place::Result& result, Conjugation conjugation) {
    sums_.collect(result, conjugation);
  }

 private:
  // Odd lanes load their two values of K in the other order, or they would share banks.
  static GEMMARY_DEVICE bool is_odd() { return arch::thread_index() % 2; }

  GEMMARY_DEVICE void load(Shared corner, u32 (&fragment)[4]) const {
    u32 loaded[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) loaded[i] = arch::load_shared<u32>(corner + starts_[i]);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      fragment[i] = is_odd() ? loaded[i ^ 2] : loaded[i];
      // Otherwise the choice could sink below the fence.
      arch::pin(fragment[i]);
    }
  }

  Place place_;
  u64 tokens_;
  u32 starts_[4];  // of the thread's loads, in a stage
  SwappedSums<Config> sums_;
};

}  // namespace gemmary
