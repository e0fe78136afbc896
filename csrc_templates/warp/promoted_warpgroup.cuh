// fp8 by wgmma, with sums promoted to f32 after every 128 of K. The instruction itself keeps only
// about 14 bits of a sum.
#pragma once

#include "warp/group_place.cuh"

namespace gemmary {

// One warpgroup's sums. The tensor cores work for another warpgroup while this one adds.
template <class Config>
class PromotedWarpgroup {
  using Instruction = typename Config::Instruction;
  using Place = GroupPlace<Config>;
  using Stage = BoxStage<Config>;
  static constexpr int kSums = Instruction::kRegisters, kDepth = Config::Tile::kK, kRun = 128;

 public:
  static constexpr bool kRunsAhead = false;

  static GEMMARY_DEVICE void begin(Place) {}

  GEMMARY_DEVICE explicit PromotedWarpgroup(Place place)
      : a_(place.describe_a()), b_(place.describe_b()) {}

  GEMMARY_DEVICE void multiply(Shared stage) {
    const u64 a = a_ + stage.offset / 16, b = b_ + stage.offset / 16;
#pragma unroll
    for (int first = 0; first < kDepth; first += kRun) {
#pragma unroll
      for (int band = 0; band < Place::kBands; ++band) {
        pin_all(terms_);
        arch::wgmma_fence();
#pragma unroll
        for (int k = first; k < first + kRun; k += Instruction::kK) {
          if (k >= kDepth) continue;
          Instruction::issue(terms_, a + Stage::A::offset(Place::kBandRows * band, k) / 16,
                             b + Stage::B::offset(0, k) / 16, k > first);
        }
        arch::wgmma_commit();
        arch::wgmma_wait<0>();
        pin_all(terms_);
#pragma unroll
        for (int i = 0; i < kSums; ++i) sums_[band][i] += terms_[i];
      }
    }
  }

  GEMMARY_DEVICE void collect(typename Place::Result& result, Conjugation conjugation) const {
    Place::collect(result, conjugation, [&](int band, int i) { return sums_[band][i]; });
  }

 private:
  u64 a_, b_;
  f32 terms_[kSums] = {}, sums_[Place::kBands][kSums] = {};
};

}  // namespace gemmary
