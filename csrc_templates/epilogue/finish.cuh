// Takes a warp's complete sums through the epilogue and into D, a piece at a time.
#pragma once

#include "arch/thread.cuh"
#include "epilogue/inputs.cuh"
#include "epilogue/outputs.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config, class Result>
class Finisher {
  using Params = typename Config::Params;
  using Sum = typename Result::Sum;
  using Part = Piece<Result, Config::kPieceWidth>;
  using Epilogue = typename Config::template Epilogue<Part>;
  using Pairing = typename Config::Pairing;
  static constexpr int kSums = Pairing::kSums;
  static constexpr int kPiecesPerBand = Result::Columns::kExtent / kSums / Part::kWidth;
  static constexpr int kPieces = Result::kBands * kPiecesPerBand;
  using Store = typename Config::template Store<Part>;
  static constexpr bool kMayBePlain = Epilogue::kMayBePlain && Store::kTakesBoxes;
  using Sums = Sum[Part::kRows][Part::kColumns][kSums];

 public:
  GEMMARY_DEVICE Finisher(const Params& params, int warp)
      : epilogue_(params), store_(params, warp), arrivals_(warp), warp_(warp) {}

  // Sends for the tile's inputs. Only `result`'s origins need be set, so this can come before the
  // mainloop.
  GEMMARY_DEVICE void fetch_ahead(const Params& params, const Work& work, const Result& result) {
    if (is_plain(params)) return;
    arrivals_.expect(kPieces * Epilogue::box_bytes(params));
#pragma unroll 1
    for (int index = 0; index < kPieces; ++index) {
      epilogue_.prefetch(params, piece_at(index, params, work, result), arrivals_);
    }
  }

  // After fetch_ahead.
  GEMMARY_DEVICE void finish(const Params& params, const Work& work, Result& result) {
    if constexpr (kMayBePlain) {
      if (is_plain(params)) return store_as_they_are(params, work, result);
    }
    // Multiplying by a zero alpha would let a NaN through.
    if (epilogue_.ignores_sums()) {
#pragma unroll
      for (Sum& sum : result.sums) {
        sum = {};
        // Keeps this a branch, where a select for each sum would slow every call.
        arch::pin(sum);
      }
    }
    arrivals_.await();
    // Not unrolled: each copy of a long epilogue would add seconds of compilation.
#pragma unroll 1
    for (int index = 0; index < kPieces; ++index) {
      const Part piece = piece_at(index, params, work, result);
      if (!(MatrixCoord{0, 0} < piece.room)) continue;

      Epilogue epilogue = epilogue_;
      epilogue.fetch(params, piece);
      Sums sums;
      select<0, kPieces>(result, index, sums);
      typename Epilogue::Value values[Part::kRows][Part::kColumns];
      typename Epilogue::Outputs outputs;
#pragma unroll
      for (int row = 0; row < Part::kRows; ++row) {
#pragma unroll
        for (int column = 0; column < Part::kColumns; ++column) {
          values[row][column] = epilogue.apply(sums[row][column], piece, row, column, outputs);
        }
      }
      store_.write(params, piece, values);
      outputs.write(params, piece);
    }
  }

  // Before the warp exits, or the staging memory is put to other use.
  GEMMARY_DEVICE void drain() {
    arrivals_.await();
    store_.drain();
  }

 private:
  // The usual product only rounds its sums. That is short enough to unroll, and then takes a
  // third of the time.
  GEMMARY_DEVICE bool is_plain(const Params& params) const {
    if constexpr (kMayBePlain) {
      return epilogue_.is_plain() && Store::fits_boxes(params, params.problem.n);
    } else {
      return false;
    }
  }

  GEMMARY_DEVICE void store_as_they_are(const Params& params, const Work& work, Result& result) {
#pragma unroll
    for (int index = 0; index < kPieces; ++index) {
      Sum values[Part::kRows][Part::kColumns];
#pragma unroll
      for (int i = 0; i < Part::kRows * Part::kColumns; ++i) {
        const int row = i / Part::kColumns, column = i % Part::kColumns;
        values[row][column] = result.at(index / kPiecesPerBand, row,
                                        index % kPiecesPerBand * Part::kColumns + column);
      }
      store_.template write<true>(params, piece_at(index, params, work, result), values);
    }
  }

  GEMMARY_DEVICE Part piece_at(int index, const Params& params, const Work& work,
                               const Result& result) const {
    const MatrixCoord step{index / kPiecesPerBand * Result::kBandPitch,
                           index % kPiecesPerBand * Part::kWidth};
    const MatrixCoord corner = work.origin + result.warp_origin + step;
    return {work.batch, corner, params.problem.mn() - corner, result.lane_origin,
            warp_ * kPieces + index};
  }

  // Registers cannot be indexed at run time, so branch to the copy of the right ones.
  template <int First, int Count>
  static GEMMARY_DEVICE void select(Result& result, int index, Sums& sums) {
    if constexpr (Count == 1) {
#pragma unroll
      for (int i = 0; i < Part::kRows * Part::kColumns * kSums; ++i) {
        const int which = i % kSums, column = i / kSums % Part::kColumns,
                  row = i / kSums / Part::kColumns;
        const int accumulator = Pairing::template accumulator_of<Result::Columns::kCount>(
            First % kPiecesPerBand * Part::kColumns + column, which);
        sums[row][column][which] = result.at(First / kPiecesPerBand, row, accumulator);
        arch::pin(sums[row][column][which]);
      }
    } else if (index < First + Count / 2) {
      select<First, Count / 2>(result, index, sums);
    } else {
      select<First + Count / 2, Count - Count / 2>(result, index, sums);
    }
  }

  Epilogue epilogue_;
  Store store_;
  typename Epilogue::Arrivals arrivals_;
  int warp_;
};

}  // namespace gemmary
