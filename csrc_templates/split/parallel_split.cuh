// `split_k: parallel`, CUTLASS's GemmSplitKParallel: every slice writes its own matrix of
// partials, and kernel/reduce.cuh finishes them.
#pragma once

#include "arch/memory.cuh"
#include "split/no_split.cuh"

namespace gemmary {

template <class Config>
struct ParallelSplit : NoSplit<Config> {
  template <class Result>
  static GEMMARY_DEVICE BandSet combine(const typename Config::Params& params, const Work& work,
                                        int, Result& result) {
    if (params.tiling.slices.value == 1) return kAllBands;
    using Sum = typename Result::Sum;
    using Pairing = typename Config::Pairing;
    using Rows = typename Result::Rows;
    using Columns = typename Result::Columns;
    // The partials' rows are padded, so a vector that starts inside one fits.
    constexpr int kVector = min(Columns::kRun, 16 / kBytes<Sum>);
    const s64 pitch = params.partials.row_stride;
    const MatrixCoord origin = work.origin + result.warp_origin + result.lane_origin;
    const MatrixCoord room = work.end - origin;
    Sum* first =
        params.partials.address(work.batch, origin) + work.slice * (params.problem.m * pitch);
    const int bands = result.bands_within(work.end.row - work.origin.row);
#pragma unroll
    for (int line = 0; line < Result::kBands * Rows::kCount; ++line) {
      const int band = line / Rows::kCount, row = line % Rows::kCount;
      if (row == 0 && band == bands) break;
#pragma unroll
      for (int i = 0; i < Columns::kCount; i += kVector) {
        const int column = Pairing::template column_of<Columns::kCount>(i);
        const int which = Pairing::template sum_of<Columns::kCount>(i);
        const MatrixCoord at{band * Result::kBandPitch + Rows::offset(row),
                             Columns::offset(column)};
        if (!(at < room)) continue;
        arch::store_global(first + at.dot(pitch, 1) + Pairing::partials_offset(which, pitch),
                           pack<Sum, kVector>(&result.at(band, row, i)));
      }
    }
    return 0;
  }
};

}  // namespace gemmary
