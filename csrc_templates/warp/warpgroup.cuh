// A warpgroup that multiplies by wgmma, and leaves its sums in wgmma's accumulators throughout.
#pragma once

#include "warp/group_place.cuh"

namespace gemmary {

template <class Config>
class Warpgroup {
  using Instruction = typename Config::Instruction;
  using Place = GroupPlace<Config>;
  using Stage = BoxStage<Config>;

 public:
  // `multiply` returns with its own stage still in use, and the one before it free.
  static constexpr bool kRunsAhead = true;

  static GEMMARY_DEVICE void begin(Place) {}

  GEMMARY_DEVICE explicit Warpgroup(Place place) : a_(place.describe_a()), b_(place.describe_b()) {}

  GEMMARY_DEVICE void multiply(Shared stage) {
    const u64 a = a_ + stage.offset / 16, b = b_ + stage.offset / 16;
    pin();
    arch::wgmma_fence();
#pragma unroll
    for (int k = 0; k < Config::Tile::kK; k += Instruction::kK) {
#pragma unroll
      for (int band = 0; band < Place::kBands; ++band) {
        Instruction::issue(sums_[band], a + Stage::A::offset(Place::kBandRows * band, k) / 16,
                           b + Stage::B::offset(0, k) / 16, true);
      }
    }
    arch::wgmma_commit();
    arch::wgmma_wait<1>();
  }

  // Moves the sums into `result`. The last wgmma must have been waited for.
  GEMMARY_DEVICE void collect(typename Place::Result& result, Conjugation conjugation) {
    pin();
    Place::collect(result, conjugation, [&](int band, int i) { return sum_in(sums_[band], i); });
  }

 private:
  GEMMARY_DEVICE void pin() {
#pragma unroll
    for (auto& band : sums_) pin_all(band);
  }

  u64 a_, b_;
  typename Instruction::Register sums_[Place::kBands][Instruction::kRegisters] = {};
};

}  // namespace gemmary
