// Copies each row of a matrix to the rows that some indices name. It is sum_rows.cuh's transpose.
#pragma once

#include "arch/thread.cuh"
#include "layout/indices.cuh"
#include "layout/vector.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// Each row has `count` of the indices. A row of D that none names is not written. A tile here is
// one 16-byte vector of the matrix, and each thread takes one, so that it is read only once.
template <class Config>
class SpreadRows {
  using Params = typename Config::Params;
  using T = typename Config::Element;
  static constexpr int kVector = 16 / kBytes<T>;

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    const int tile = Config::kThreads * arch::block_index() + arch::thread_index();
    arch::admit_next_kernel();
    arch::await_previous_kernel();
    if (tile >= params.tiling.tile_count()) return;
    const MatrixCoord at = params.tiling.position_of(tile) * MatrixCoord{1, kVector};
    const int room = params.problem.n - at.column;
    if (room >= kVector && min(params.rows.row_alignment, params.d.row_alignment) == 16) {
      spread<Vector<T, kVector>>(params, at);
      return;
    }
    for (int i = 0; i < min(room, +kVector); ++i) spread<T>(params, at + MatrixCoord{0, i});
  }

 private:
  template <class Values>
  static GEMMARY_DEVICE void spread(const Params& params, MatrixCoord at) {
    const auto values = arch::load_global<Values>(params.rows.address({}, at));
    for (int i = 0; i < params.count.value; ++i) {
      const int row = params.order.row_at(at.row * params.count.value + i);
      if (row >= 0) arch::store_global(params.d.address({}, {row, at.column}), values);
    }
  }
};

}  // namespace gemmary
