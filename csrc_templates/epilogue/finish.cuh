// Takes a warp's complete sums through the epilogue and into D, a piece at a time.
#pragma once

#include "arch/thread.cuh"
#include "epilogue/functions.cuh"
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
  using Outputs = typename Epilogue::Outputs;
  using Pairing = typename Config::Pairing;
  static constexpr int kSums = Pairing::kSums;
  static constexpr int kPiecesPerBand = Result::Columns::kExtent / kSums / Piece::kWidth;
  static constexpr int kPieces = Result::kBands * kPiecesPerBand;
  using Store = typename Config::template Store<Piece>;
  static constexpr bool kMayBePlain = Epilogue::kMayBePlain && Store::kTakesBoxes;
  static constexpr bool kIsShort = Epilogue::kIsShort && Store::kTakesBoxes;
  // If there is no room to hold all of a warp's pieces of the matrix inputs, they take turns.
  static constexpr int kHeldPieces = Epilogue::kTurns > 1 ? Epilogue::kTurns : kPieces;
  static constexpr bool kStreams = kHeldPieces < kPieces;
  using Sums = Sum[Piece::kRows][Piece::kColumns][kSums];

 public:
  GEMMARY_DEVICE Finisher(const Params& params, int warp)
      : epilogue_(params), store_(params, warp), arrivals_(warp), warp_(warp) {}

  // Sends for the tile's inputs. Only `result`'s origins need be set, so this can come before the
  // mainloop.
  GEMMARY_DEVICE void fetch_ahead(const Params& params, const Work& work, const Result& result) {
    if (is_plain(params, work)) return;
    if constexpr (Epilogue::kReadsArrays) arch::await_previous_kernel();
    // What was sent for the last tile may never have been used.
    arrivals_.await_all();
    // A vector is the same in every band.
    const int pieces = pieces_in_d(work, result);
    const int distinct = Epilogue::kReadsMatrices ? pieces : min(pieces, +kPiecesPerBand);
    if constexpr (!kStreams) arrivals_.expect(0, pieces * Epilogue::box_bytes(params));
#pragma unroll 1
    for (int index = 0; index < distinct; ++index) {
      const Piece piece = piece_at(index, work, result).whole(params.problem);
      if (index < kHeldPieces) load_boxes(params, piece, index);
      epilogue_.prefetch(params, piece);
    }
  }

  // Applies the epilogue to some bands' sums and stores them. fetch_ahead must have been called.
  GEMMARY_DEVICE void finish(const Params& params, const Work& work, Result& result,
                             BandSet bands) {
    if constexpr (kMayBePlain) {
      if (is_plain(params, work)) return finish_unrolled<true>(params, work, result, bands);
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
    arrivals_.await_all();
    if constexpr (kIsShort) {
      if (Epilogue::template takes_boxes<Store>(params) &&
          Store::takes_whole_boxes(params, work, Epilogue::is_in_place(params)))
        return finish_unrolled<false>(params, work, result, bands);
    }
    const int pieces = Config::kReducesRows ? kPieces : pieces_in_d(work, result);
    Epilogue epilogue = epilogue_;
    Outputs outputs{};
    // Not unrolled: each copy of a long epilogue would add seconds of compilation.
#pragma unroll 1
    for (int index = 0; index < pieces; ++index) {
      const Piece piece = piece_at(index, work, result);
      if (!(bands >> index / kPiecesPerBand & 1)) continue;
      outputs.begin(params, piece);
      fetch(params, work, result, index, [&] {
        if (piece.is_wanted()) epilogue.fetch(params, piece);
      });
      if (piece.is_wanted()) {
        Sums sums;
        select<0, kPieces>(result, index, sums);
        finish_piece<false>(params, epilogue, piece, sums, outputs);
      }
      outputs.end(params, piece);
      outputs.flush(params, piece);
    }
  }

  // Waits for copies in flight. Call it before the warp exits, or the staging memory is put to
  // other use.
  GEMMARY_DEVICE void drain() {
    arrivals_.await_all();
    store_.drain();
  }

 private:
  GEMMARY_DEVICE void load_boxes(const Params& params, const Piece& piece, int index) {
    const int turn = kStreams ? index % kHeldPieces : 0;
    if constexpr (kStreams) arrivals_.expect(turn, Epilogue::box_bytes(params));
    epilogue_.load_boxes(params, piece, arrivals_.barrier(turn));
  }

  // Calls `read` once a piece's inputs are in, and then sends for the next piece in their place.
  template <class Read>
  GEMMARY_DEVICE void fetch(const Params& params, const Work& work, const Result& result, int index,
                            Read read) {
    if (kStreams && index >= kHeldPieces) arrivals_.await(index % kHeldPieces);
    read();
    const int next = index + kHeldPieces;
    if (kStreams && next < pieces_in_d(work, result))
      load_boxes(params, piece_at(next, work, result), next);
  }

  // Whether the epilogue only rounds its sums, as a linear combination usually does.
  GEMMARY_DEVICE bool is_plain(const Params& params, const Work& work) const {
    if constexpr (kMayBePlain) {
      return epilogue_.is_plain() && Store::takes_whole_boxes(params, work, false);
    } else {
      return false;
    }
  }

  // With no loop and no edges to mind, a short epilogue takes a third of the time.
  template <bool IsPlain>
  GEMMARY_DEVICE void finish_unrolled(const Params& params, const Work& work, Result& result,
                                      BandSet bands) {
    Epilogue epilogue = epilogue_;
    Outputs outputs{}, ended[kPieces]{};
    for_each_piece(work, result, bands, [&](Piece piece, int index) {
      piece.is_inside = Store::kTakesOnlyWholeTiles;
      outputs.begin(params, piece);
      if constexpr (!IsPlain) {
        Piece whole = piece.whole(params.problem);
        whole.has_held_inputs = true;
        fetch(params, work, result, index, [&] { epilogue.fetch(params, whole); });
      }
      if (piece.is_wanted()) {
        Sums sums;
        gather(result, index, sums);
        finish_whole_piece<IsPlain>(params, epilogue, piece, sums, outputs);
      }
      outputs.end(params, piece);
      ended[index] = outputs;
    });
    // The fence before each of D's boxes would wait for any store to global memory that came first.
    for_each_piece(work, result, bands,
                   [&](Piece piece, int index) { ended[index].flush(params, piece); });
  }

  // Calls visit(piece, index), in a loop that is unrolled.
  template <class Visit>
  GEMMARY_DEVICE void for_each_piece(const Work& work, const Result& result, BandSet bands,
                                     Visit visit) const {
#pragma unroll
    for (int band = 0; band < Result::kBands; ++band) {
      const int first = band * kPiecesPerBand;
      if (!Config::kReducesRows && piece_at(first, work, result).room.row <= 0) break;
      if (!(bands >> band & 1)) continue;
#pragma unroll
      for (int index = first; index < first + kPiecesPerBand; ++index)
        visit(piece_at(index, work, result), index);
    }
  }

  template <bool IsPlain>
  GEMMARY_DEVICE void finish_whole_piece(const Params& params, const Epilogue& epilogue,
                                         const Piece& piece, const Sums& sums, Outputs& outputs) {
    if constexpr (IsPlain) {
      Sum values[Piece::kRows][Piece::kColumns];
#pragma unroll
      for (int i = 0; i < Piece::kRows * Piece::kColumns; ++i) {
        const int row = i / Piece::kColumns, column = i % Piece::kColumns;
        values[row][column] = sums[row][column][0];
      }
      store_.template write<true>(params, piece, values);
    } else {
      finish_piece<true>(params, epilogue, piece, sums, outputs);
    }
  }

  template <bool InWholeBoxes>
  GEMMARY_DEVICE void finish_piece(const Params& params, const Epilogue& epilogue,
                                   const Piece& piece, const Sums& sums, Outputs& outputs) {
    typename Epilogue::Value values[Piece::kRows][Piece::kColumns];
#pragma unroll
    for (int row = 0; row < Piece::kRows; ++row) {
#pragma unroll
      for (int column = 0; column < Piece::kColumns; ++column) {
        values[row][column] =
            epilogue.apply(params, sums[row][column], piece, row, column, outputs);
      }
    }
    if constexpr (InWholeBoxes) {
      store_.template write<true>(params, piece, values);
    } else {
      store_.write(params, piece, values);
    }
    outputs.template write<InWholeBoxes>(params, piece, store_);
  }

  static GEMMARY_DEVICE int pieces_in_d(const Work& work, const Result& result) {
    return result.bands_within(work.end.row - work.origin.row) * kPiecesPerBand;
  }

  GEMMARY_DEVICE Piece piece_at(int index, const Work& work, const Result& result) const {
    const MatrixCoord step{index / kPiecesPerBand * Result::kBandPitch,
                           Result::Columns::offset(index % kPiecesPerBand * Piece::kColumns)};
    const MatrixCoord corner = work.origin + result.warp_origin + step;
    constexpr int kWarpsDown = Config::kBandsDown / Result::kBands;
    const MatrixCoord in_tile{warp_ % kWarpsDown * Result::kBands + index / kPiecesPerBand,
                              warp_ / kWarpsDown % Config::kWarpsAcross};
    return {work.batch,
            corner,
            work.end - corner,
            result.lane_origin,
            warp_ * kHeldPieces + index % kHeldPieces,
            warp_ * kPieces + index % kPiecesPerBand,
            warp_ % Piece::kCrewWarps * Piece::kWidth,
            index < kPiecesPerBand,
            index % kPiecesPerBand == 0,
            index % kPiecesPerBand == kPiecesPerBand - 1,
            work.slot * MatrixCoord{Config::kBandsDown, Config::kWarpsAcross} + in_tile,
            work.laps};
  }

  static GEMMARY_DEVICE void gather(Result& result, int index, Sums& sums) {
#pragma unroll
    for (int i = 0; i < Piece::kRows * Piece::kColumns * kSums; ++i) {
      const int which = i % kSums, column = i / kSums % Piece::kColumns,
                row = i / kSums / Piece::kColumns;
      const int accumulator = Pairing::template accumulator_of<Result::Columns::kCount>(
          index % kPiecesPerBand * Piece::kColumns + column, which);
      sums[row][column][which] = result.at(index / kPiecesPerBand, row, accumulator);
    }
  }

  // Gathers the sums of a piece that is known only at run time. Registers cannot be indexed then,
  // so it branches to the copy of the right ones.
  template <int First, int Count>
  static GEMMARY_DEVICE void select(Result& result, int index, Sums& sums) {
    if constexpr (Count == 1) {
      gather(result, First, sums);
#pragma unroll
      for (int i = 0; i < Piece::kRows * Piece::kColumns * kSums; ++i)
        arch::pin(sums[i / kSums / Piece::kColumns][i / kSums % Piece::kColumns][i % kSums]);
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
