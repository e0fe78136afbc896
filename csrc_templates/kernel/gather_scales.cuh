// Copies the scales of a gathered A, in the order of the product's rows.
#pragma once

#include "arch/thread.cuh"
#include "layout/indices.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// Both arrays have a column for each line. A tile here is one element of the copy.
template <class Config>
struct GatherScales {
  static GEMMARY_DEVICE void run(const typename Config::Params& params) {
    const int tile = Config::kThreads * arch::block_index() + arch::thread_index();
    arch::await_previous_kernel();
    if (tile >= params.tiling.tile_count()) return;
    const MatrixCoord at = params.tiling.position_of(tile);
    const MatrixCoord from{at.row, max(0, params.gather.row_at(at.column))};
    arch::store_global(params.copy.address({}, at), arch::load_global<typename Config::Element>(
                                                        params.original.address({}, from)));
  }
};

}  // namespace gemmary
