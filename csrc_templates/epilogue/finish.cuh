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
  using Piece = gemmary::Piece<Result, Config::kPieceWidth>;
  using Epilogue = typename Config::template Epilogue<Piece>;
  using Pairing = typename Config::Pairing;
  static constexpr int kSums = Pairing::kSums;
  static constexpr int kPiecesPerBand = Result::Columns::kExtent / kSums / Piece::kWidth;
  static constexpr int kPieces = Result::kBands * kPiecesPerBand;
  using Store = typename Config::template Store<Piece>;
  static constexpr bool kMayBePlain = Epilogue::kMayBePlain && Store::kTakesBoxes;
  using Sums = Sum[Piece::kRows][Piece::kColumns][kSums];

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

  // Applies the epilogue to the sums and stores them. fetch_ahead must have been called.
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
      const Piece piece = piece_at(index, params, work, result);
      if (!(MatrixCoord{0, 0} < piece.room)) continue;

      Epilogue epilogue = epilogue_;
      epilogue.fetch(params, piece);
      Sums sums;
      select<0, kPieces>(result, index, sums);
      typename Epilogue::Value values[Piece::kRows][Piece::kColumns];
      typename Epilogue::Outputs outputs;
#pragma unroll
      for (int row = 0; row < Piece::kRows; ++row) {
#pragma unroll
        for (int column = 0; column < Piece::kColumns; ++column) {
          values[row][column] = epilogue.apply(sums[row][column], piece, row, column, outputs);
        }
      }
      store_.write(params, piece, values);
      outputs.write(params, piece);
    }
  }

  // Waits for copies in flight. Call it before the warp exits, or the staging memory is put to
  // other use.
  GEMMARY_DEVICE void drain() {
    arrivals_.await();
    store_.drain();
  }

 private:
  // Whether the epilogue only rounds its sums, as it usually does. That is short enough to unroll,
  // and then takes a third of the time.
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
      Sum values[Piece::kRows][Piece::kColumns];
#pragma unroll
      for (int i = 0; i < Piece::kRows * Piece::kColumns; ++i) {
        const int row = i / Piece::kColumns, column = i % Piece::kColumns;
        values[row][column] = result.at(index / kPiecesPerBand, row,
                                        index % kPiecesPerBand * Piece::kColumns + column);
      }
      store_.template write<true>(params, piece_at(index, params, work, result), values);
    }
  }

  GEMMARY_DEVICE Piece piece_at(int index, const Params& params, const Work& work,
                                const Result& result) const {
    const MatrixCoord step{index / kPiecesPerBand * Result::kBandPitch,
                           index % kPiecesPerBand * Piece::kWidth};
    const MatrixCoord corner = work.origin + result.warp_origin + step;
    return {work.batch, corner, params.problem.mn() - corner, result.lane_origin,
            warp_ * kPieces + index};
  }

  // Copies out one piece's sums. Registers cannot be indexed at run time, so it branches to the
  // copy of the right ones.
  template <int First, int Count>
  static GEMMARY_DEVICE void select(Result& result, int index, Sums& sums) {
    if constexpr (Count == 1) {
#pragma unroll
      for (int i = 0; i < Piece::kRows * Piece::kColumns * kSums; ++i) {
        const int which = i % kSums, column = i / kSums % Piece::kColumns,
                  row = i / kSums / Piece::kColumns;
        const int accumulator = Pairing::template accumulator_of<Result::Columns::kCount>(
            First % kPiecesPerBand * Piece::kColumns + column, which);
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
