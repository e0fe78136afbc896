// Takes a warp's complete sums through the epilogue and into D, a piece at a time.
#pragma once

#include "arch/thread.cuh"
#include "epilogue/functions.cuh"
#include "epilogue/inputs.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config, class Result>
class Finisher {
  using Params = typename Config::Params;
  using Sum = typename Result::Sum;
  using Part = Piece<Result, Config::kPieceWidth>;
  using Epilogue = typename Config::template Epilogue<Part>;
  static constexpr int kPiecesPerBand = Result::Columns::kExtent / Part::kWidth;
  static constexpr int kPieces = Result::kBands * kPiecesPerBand;

 public:
  GEMMARY_DEVICE Finisher(const Params& params, int warp)
      : epilogue_(params), store_(params, warp) {}

  GEMMARY_DEVICE void finish(const Params& params, const Work& work, Result& result) {
    // Not unrolled: each copy of a long epilogue would add seconds of compilation.
#pragma unroll 1
    for (int index = 0; index < kPieces; ++index) {
      const MatrixCoord step{index / kPiecesPerBand * Result::kBandPitch,
                             index % kPiecesPerBand * Part::kWidth};
      const MatrixCoord corner = work.origin + result.warp_origin + step;
      if (!(corner < params.problem.mn())) continue;
      const Part piece{work.batch, corner, params.problem.mn() - corner, result.lane_origin};

      epilogue_.fetch(params, piece);
      Sum sums[Part::kRows][Part::kColumns];
      select<0, kPieces>(result, index, sums);
      typename Epilogue::Value values[Part::kRows][Part::kColumns];
#pragma unroll
      for (int row = 0; row < Part::kRows; ++row) {
#pragma unroll
        for (int column = 0; column < Part::kColumns; ++column) {
          values[row][column] = epilogue_.apply(sums[row][column], row, column);
        }
      }
      store_.write(params, piece, values);
    }
  }

  // Before the warp exits, or the staging memory is put to other use.
  GEMMARY_DEVICE void drain() { store_.drain(); }

 private:
  // Registers cannot be indexed at run time, so branch to the copy of the right ones.
  template <int First, int Count>
  static GEMMARY_DEVICE void select(Result& result, int index,
                                    Sum (&sums)[Part::kRows][Part::kColumns]) {
    if constexpr (Count == 1) {
#pragma unroll
      for (int row = 0; row < Part::kRows; ++row) {
#pragma unroll
        for (int column = 0; column < Part::kColumns; ++column) {
          sums[row][column] = result.at(First / kPiecesPerBand, row,
                                        First % kPiecesPerBand * Part::kColumns + column);
          arch::pin(sums[row][column]);
        }
      }
    } else if (index < First + Count / 2) {
      select<First, Count / 2>(result, index, sums);
    } else {
      select<First + Count / 2, Count - Count / 2>(result, index, sums);
    }
  }

  Epilogue epilogue_;
  typename Config::template Store<Part> store_;
};

}  // namespace gemmary
