// Copies one or two real matrices between any strides, negating those that are `flipped`. This
// turns planar pairs and lazy views into ordinary arrays, and back.
#pragma once

#include "arch/memory.cuh"
#include "arch/thread.cuh"
#include "layout/conjugation.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// A warp takes 128 columns of one row.
template <class Config>
class CopyPlanes {
  using Element = typename Config::Element;

 public:
  static GEMMARY_DEVICE void run(const typename Config::Params& params) {
    const int tile = Config::kThreads / 32 * arch::block_index() + arch::thread_index() / 32;
    const Batch batch = params.tiling.batch_of(tile);
    const MatrixCoord first = params.tiling.position_of(tile) * MatrixCoord{1, 128} +
                              MatrixCoord{0, arch::thread_index() % 32};
    const int columns = tile < params.tiling.tile_count() ? params.problem.n - first.column : 0;
    const auto copy = [&](const Matrix<Element>& from, const Matrix<Element>& to) {
      Element values[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Element* address = from.address(batch, first + MatrixCoord{0, 32 * i});
        values[i] = 32 * i < columns ? arch::load_global<Element>(address) : 0;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (32 * i >= columns) continue;
        arch::store_global(to.address(batch, first + MatrixCoord{0, 32 * i}),
                           negate_if(from.flipped ^ to.flipped, values[i]));
      }
    };
    arch::await_previous_kernel();
    copy(params.from_real, params.to_real);
    if (params.from_imag.data) copy(params.from_imag, params.to_imag);
  }
};

}  // namespace gemmary
