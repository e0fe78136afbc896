// A warpgroup that multiplies by wgmma, and leaves its sums in wgmma's accumulators throughout.
#pragma once

#include "arch/wgmma.cuh"
#include "layout/accumulators.cuh"
#include "layout/conjugation.cuh"
#include "layout/shared.cuh"
#include "scheduler/tiling.cuh"
#include "warp/registers.cuh"

namespace gemmary {

template <class Config>
class Warpgroup {
  using Instruction = typename Config::Instruction;
  using Place = typename Config::Place;

 public:
  // `multiply` returns with its own stage still in use, and the one before it free.
  static constexpr bool kRunsAhead = true;
  // Unrolling lets a stage's barrier overlap with the arithmetic that follows the last wgmma.
  static constexpr int kUnrolledStages = 1;

  static GEMMARY_DEVICE void begin(Place) {}

  GEMMARY_DEVICE Warpgroup(const typename Config::Params&, const Work&, Place place)
      : place_(place),
        a_(Place::A::describe(place.start_of_a())),
        b_(Place::B::describe(place.start_of_b())) {
    pin<Instruction::kN>();
  }

  template <int N>
  GEMMARY_DEVICE void multiply(Shared stage, int /*k_tile*/, Width<N>) {
    // Descriptors count in units of 16 bytes.
    const u64 a = a_ + stage.offset / 16, b = b_ + stage.offset / 16;
    pin<N>();
    arch::wgmma_fence();
#pragma unroll
    for (int k = 0; k < Config::Tile::kK; k += Instruction::kK) {
#pragma unroll
      for (int band = 0; band < Place::kBands; ++band) {
        Instruction::template issue<N>(sums_[band], a + place_.step_in_a(band, k) / 16,
                                       b + place_.step_in_b(k) / 16, true);
      }
    }
    arch::wgmma_commit();
    arch::wgmma_wait<1>();
  }

  // Moves the sums into `result`. The last wgmma must have been waited for.
  GEMMARY_DEVICE void collect(typename Place::Result& result, Conjugation conjugation) {
    pin<Instruction::kN>();
    Place::collect(result, conjugation, [&](int band, int i) { return sum_in(sums_[band], i); });
  }

 private:
  template <int N>
  GEMMARY_DEVICE void pin() {
#pragma unroll
    for (auto& band : sums_) pin_first<Instruction::kRegisters * N / Instruction::kN>(band);
  }

  Place place_;
  u64 a_, b_;
  typename Instruction::Register sums_[Place::kBands][Instruction::kRegisters] = {};
};

}  // namespace gemmary
