// The second kernel of `split_k: parallel`: sums the slices in order, then applies the epilogue.
#pragma once

#include "epilogue/finish.cuh"

namespace gemmary {

// Each warp takes one strip, a vector wide for each lane. The time goes in waiting for loads, so
// the host makes strips as tall as it must to have all of them in flight at once.
template <class Config>
class Reduce {
  using Params = typename Config::Params;
  using Sum = typename Config::Sum;
  using Pairing = typename Config::Pairing;
  static constexpr int kWidth = Config::kPieceWidth, kRun = kWidth / 32;
  using Run = Vector<Sum, kRun>;
  static constexpr int kLoadsInFlight = 16;

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    // Blocks come first in the dealing, so that a small D still spreads over the card.
    const int strip = arch::thread_index() / 32 * arch::block_count() + arch::block_index();
    const bool has_strip = strip < params.tiling.tile_count();
    Work work{params.tiling.batch_of(strip), {}, params.problem.mn()};
    work.slot = params.tiling.position_of(strip);
    arch::await_previous_kernel();
    if (!has_strip) return;
    switch (params.tiling.strip_rows) {
      case 1:
        return finish_strip<1>(params, work);
      case 2:
        return finish_strip<2>(params, work);
      case 4:
        return finish_strip<4>(params, work);
      default:
        return finish_strip<8>(params, work);
    }
  }

 private:
  template <int Rows>
  static GEMMARY_DEVICE void finish_strip(const Params& params, Work work) {
    using Result =
        Accumulators<Sum, 1, Rows, Axis<Rows, 1, 1>, Axis<kRun * Pairing::kSums, kRun, kWidth>, 31>;
    constexpr int kRuns = Rows * Pairing::kSums;
    constexpr int kDepth = kLoadsInFlight / kRuns;
    work.origin = work.slot * MatrixCoord{Rows, kWidth};
    Result result{{}, {0, 0}, {0, kRun * (arch::thread_index() % 32)}};
    const MatrixCoord room = params.problem.mn() - work.origin - result.lane_origin;
    const s64 pitch = params.partials.row_stride;
    const Sum* slice = params.partials.address(work.batch, work.origin + result.lane_origin);

#pragma unroll 1
    for (int left = params.tiling.slices.value; left > 0; left -= kDepth) {
      Run runs[kDepth][kRuns];
#pragma unroll
      for (int i = 0; i < kDepth; ++i, slice += params.problem.m * pitch) {
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
          const int row = run / Pairing::kSums, which = run % Pairing::kSums;
          const bool exists = i < left && MatrixCoord{row, 0} < room;
          runs[i][run] = exists ? arch::load_global<Run>(slice + row * pitch +
                                                         Pairing::partials_offset(which, pitch))
                                : Run{};
        }
      }
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
#pragma unroll
        for (int j = 0; j < kRun * kRuns; ++j) {
          const int run = j / kRun, row = run / Pairing::kSums, which = run % Pairing::kSums;
          const int column =
              Pairing::template accumulator_of<Result::Columns::kCount>(j % kRun, which);
          result.at(0, row, column) += runs[i][run][j % kRun];
        }
      }
    }
    Finisher<Config, Result> finisher(params, 0);
    finisher.fetch_ahead(params, work, result);
    finisher.finish(params, work, result, kAllBands);
  }
};

}  // namespace gemmary
