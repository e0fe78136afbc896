// The sums of a warpgroup that gives wgmma its A from registers.
#pragma once

#include "warp/swapped_place.cuh"

namespace gemmary {

template <class Config>
struct SwappedSums {
  using Instruction = typename Config::Instruction;
  using Place = SwappedPlace<Config>;

  f32 bands[Place::kBands][Instruction::kRegisters] = {};

  // Those that an instruction of that width writes.
  template <int N = Instruction::kN>
  GEMMARY_DEVICE void pin() {
#pragma unroll
    for (auto& band : bands) pin_first<N / 2>(band);
  }

  GEMMARY_DEVICE void collect(typename Place::Result& result, Conjugation conjugation) {
    pin();
    Place::collect(result, conjugation, [&](int band, int i) { return bands[band][i]; });
  }
};

}  // namespace gemmary
