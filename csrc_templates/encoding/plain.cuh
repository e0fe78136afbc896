// An operand that is stored as its elements, with no scales.
//
// An encoding says what a stage of Hopper's ring holds for an operand besides its tile, and loads
// that. Every encoding has these members.
#pragma once

#include "arch/tma.cuh"

namespace gemmary {

template <class Operand>
struct Plain {
  // The bytes that each stage keeps for the scales.
  static constexpr int kScaleRoom = 0;
  // The bytes of scales that arrive with each row of the tile.
  static constexpr int kScaleBytesPerRow = 0;

  // Starts to copy the scales of one K tile, for the rows from `first_row` on.
  template <class Params>
  static GEMMARY_DEVICE void load_scales(const Params&, Shared /*to*/, Batch, int /*first_row*/,
                                         int /*k_tile*/, Shared /*barrier*/) {}
};

}  // namespace gemmary
