// An operand in the form of layout/decomposed.cuh: each row of a stage's tile has one f32 scale.
//
// encoding/plain.cuh explains the members.
#pragma once

#include "arch/tma.cuh"

namespace gemmary {

template <class Operand>
struct Decomposed {
  static constexpr int kScaleRoom = 1024;
  static constexpr int kScaleBytesPerRow = sizeof(f32);

  template <class Params>
  static GEMMARY_DEVICE void load_scales(const Params& params, Shared to, Batch batch,
                                         int first_row, int k_tile, Shared barrier) {
    arch::load_box(to, {Operand::scales(params), batch, {k_tile, first_row}}, barrier);
  }
};

}  // namespace gemmary
