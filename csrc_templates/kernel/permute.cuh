// Copies A with its columns in the order in which a weight's codes are stored.
#pragma once

#include "arch/memory.cuh"
#include "arch/thread.cuh"
#include "layout/vector.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// A tile here is one 16-byte vector of the copy, and each thread takes one.
template <class Config>
class Permute {
  using Element = typename Config::Element;
  static constexpr int kVector = 16 / sizeof(Element);

 public:
  static GEMMARY_DEVICE void run(const typename Config::Params& params) {
    const int tile = Config::kThreads * arch::block_index() + arch::thread_index();
    arch::await_previous_kernel();
    if (tile >= params.tiling.tile_count()) return;
    const Batch batch = params.tiling.batch_of(tile);
    const MatrixCoord at = params.tiling.position_of(tile) * MatrixCoord{1, kVector};
    Vector<Element, kVector> gathered;
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      const int place = min(at.column + i, params.problem.n - 1);
      const int column = arch::load_global<s32>(params.order.address({}, {0, place}));
      gathered.set(i, arch::load_global<Element>(params.original.address(batch, {at.row, column})));
    }
    arch::store_global(params.copy.address(batch, at), gathered);
  }
};

}  // namespace gemmary
