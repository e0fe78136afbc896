// Adds up rows of a matrix that some indices name, in their order.
#pragma once

#include "arch/thread.cuh"
#include "layout/convert.cuh"
#include "layout/indices.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// Each row of D has a run of the indices: up to its own of the `ends`, if there are any, and
// otherwise `count` of them. An index that names no row adds nothing. A tile here is one 16-byte
// vector of D, and each thread takes one.
template <class Config>
class SumRows {
  using Params = typename Config::Params;
  using T = typename Config::Element;
  using Sum = Either<kHalf<T>, f32, T>;
  static constexpr int kVector = 16 / kBytes<T>, kLoads = 8;
  using Values = Vector<T, kVector>;

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    const int tile = Config::kThreads * arch::block_index() + arch::thread_index();
    arch::admit_next_kernel();
    arch::await_previous_kernel();
    if (tile >= params.tiling.tile_count()) return;
    const MatrixCoord at = params.tiling.position_of(tile) * MatrixCoord{1, kVector};
    const int room = params.problem.n - at.column;
    Sum sums[kVector] = {};
    if (room >= kVector && min(params.rows.row_alignment, params.d.row_alignment) == 16) {
      add(params, at.row, sums, [&](int row) {
        return arch::load_global<Values>(params.rows.address({}, {row, at.column}));
      });
      arch::store_global(params.d.address({}, at), pack<T, kVector>(sums));
      return;
    }
    add(params, at.row, sums, [&](int row) {
      Values values;
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        const MatrixCoord from{row, at.column + min(i, room - 1)};
        values.set(i, arch::load_global<T>(params.rows.address({}, from)));
      }
      return values;
    });
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      if (i < room) arch::store_global(params.d.address({}, at, {0, i}), convert<T>(sums[i]));
    }
  }

 private:
  static GEMMARY_DEVICE Span run_of(const Params& params, int row) {
    if (!params.ends.data) return {row * params.count.value, (row + 1) * params.count.value};
    return {row ? int(params.ends[row - 1]) : 0, int(params.ends[row])};
  }

  template <class Load>
  static GEMMARY_DEVICE void add(const Params& params, int row, Sum (&sums)[kVector], Load load) {
    const Span run = run_of(params, row);
    for (int start = run.start; start < run.end; start += kLoads) {
      int rows[kLoads];
      Values terms[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i)
        rows[i] = start + i < run.end ? params.order.row_at(start + i) : -1;
#pragma unroll
      for (int i = 0; i < kLoads; ++i) terms[i] = rows[i] < 0 ? Values{} : load(rows[i]);
#pragma unroll
      for (int i = 0; i < kLoads * kVector; ++i)
        sums[i % kVector] += convert<Sum>(terms[i / kVector][i % kVector]);
    }
  }
};

}  // namespace gemmary
