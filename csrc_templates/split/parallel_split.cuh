// `split_k: parallel`, CUTLASS's GemmSplitKParallel: every slice writes its own matrix of partial
// sums, and kernel/reduce.cuh finishes them.
#pragma once

#include "arch/memory.cuh"
#include "split/no_split.cuh"

namespace gemmary {

template <class Config>
struct ParallelSplit : NoSplit<Config> {
  template <class Result>
  static GEMMARY_DEVICE bool combine(const typename Config::Params& params, const Work& work, int,
                                     Result& result) {
    if (params.tiling.slices.value == 1) return true;
    using Sum = typename Result::Sum;
    using Rows = typename Result::Rows;
    using Columns = typename Result::Columns;
    // The partials' rows are padded, so a vector that starts inside one fits.
    constexpr int kVector = least(Columns::kRun, 16 / kBytes<Sum>);
    // Sums for acc_right go in the second half of each row.
    constexpr int kPerHalf = Columns::kCount / Config::kHalves;
    const s64 pitch = params.partials.row_stride;
    const MatrixCoord origin = work.origin + result.warp_origin + result.lane_origin;
    const MatrixCoord room = params.problem.mn() - origin;
    Sum* first =
        params.partials.address(work.batch, origin) + work.slice * (params.problem.m * pitch);
#pragma unroll
    for (int line = 0; line < Result::kBands * Rows::kCount; ++line) {
      const int band = line / Rows::kCount, row = line % Rows::kCount;
#pragma unroll
      for (int column = 0; column < Columns::kCount; column += kVector) {
        const MatrixCoord at{band * Result::kBandPitch + Rows::offset(row),
                             Columns::offset(column % kPerHalf)};
        if (!(at < room)) continue;
        arch::store_global(first + at.dot(pitch, 1) + column / kPerHalf * (pitch / 2),
                           pack<Sum, kVector>(&result.at(band, row, column)));
      }
    }
    return false;
  }
};

}  // namespace gemmary
