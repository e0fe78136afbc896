// An epilogue with no product before it. A backward pass runs its derivatives here.
#pragma once

#include "arch/thread.cuh"
#include "epilogue/functions.cuh"
#include "epilogue/inputs.cuh"
#include "epilogue/outputs.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// Each warp takes one strip, a vector wide for each lane, and goes down it a piece at a time. A
// column's reduction stays in registers until the strip ends.
template <class Config>
class Pointwise {
  using Params = typename Config::Params;
  static constexpr int kRows = 4, kWidth = Config::kPieceWidth, kRun = kWidth / 32;
  using Shape =
      Accumulators<typename Config::Sum, 1, kRows, Axis<kRows, 1, 1>, Axis<kRun, kRun, kWidth>, 31>;
  using Piece = gemmary::Piece<Shape, kWidth>;
  using Epilogue = typename Config::template Epilogue<Piece>;

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    const int strip = arch::block_index() * (Config::kThreads / 32) + arch::thread_index() / 32;
    arch::await_previous_kernel();
    if (strip >= params.tiling.tile_count()) return;
    Piece piece{params.tiling.batch_of(strip)};
    piece.slot = params.tiling.position_of(strip);
    piece.lane_origin = {0, kRun * (arch::thread_index() % 32)};
    piece.starts_band = piece.ends_band = true;
    MatrixCoord origin = piece.slot * MatrixCoord{params.tiling.strip_rows, kWidth};
    int rows = min(params.tiling.strip_rows, params.problem.m - origin.row);
    if constexpr (Config::Grouping::kCutsRows) {
      // Each stretch is one strip tall.
      const auto stretch = Config::Grouping::stretch_at(params, piece.slot.row);
      if (stretch.group < 0) return;
      piece.batch = {0, stretch.group};
      origin.row = stretch.rows.start;
      rows = stretch.rows.length();
    }

    Epilogue epilogue(params);
    typename Epilogue::Outputs outputs{};
#pragma unroll 1
    for (int row = 0; row < rows; row += kRows) {
      piece.corner = origin + MatrixCoord{row, 0};
      piece.room = {rows - row, params.problem.n - origin.column};
      piece.starts_strip = row == 0;
      piece.ends_strip = row + kRows >= rows;
      finish(params, epilogue, piece, outputs);
    }
  }

 private:
  static GEMMARY_DEVICE void finish(const Params& params, Epilogue& epilogue, const Piece& piece,
                                    typename Epilogue::Outputs& outputs) {
    epilogue.fetch(params, piece);
    outputs.begin(params, piece);
#pragma unroll
    for (int i = 0; i < kRows * kRun; ++i)
      epilogue.apply(params, nullptr, piece, i / kRun, i % kRun, outputs);
    typename Config::template Store<Piece> store(params, 0);
    outputs.template write<false>(params, piece, store);
    outputs.end(params, piece);
    outputs.flush(params, piece);
  }
};

}  // namespace gemmary
