// The outputs that reduce D along the axes that they do not keep. epilogue/outputs.cuh explains the
// members.
//
// A warp leaves a partial for each kept row or column, in a slot that the scheduler gives it.
// kernel/fold.cuh then joins the slots in a fixed order.
#pragma once

#include "arch/memory.cuh"
#include "arch/thread.cuh"
#include "epilogue/folds.cuh"
#include "epilogue/piece.cuh"

namespace gemmary {

template <class Fold, class Piece, bool KeepsRows, bool KeepsColumns>
class Reduction {
  using Term = typename Fold::Term;
  using Partial = typename Fold::Partial;
  // A thread's terms fall into kCount lines, each with a partial of its own.
  static constexpr int kCount = KeepsRows ? Piece::kRows : KeepsColumns ? Piece::kColumns : 1;
  static constexpr int kLength = Piece::kRows * Piece::kColumns / kCount;
  // The bits in which the numbers of lanes that share a line differ.
  static constexpr int kLanes =
      (KeepsColumns ? 0 : Piece::kColumnLanes) | (KeepsRows ? 0 : 31 - Piece::kColumnLanes);

  // The lines whose partials a lane holds once the lanes have joined theirs.
  struct Share {
    int first = 0, count = kCount;
    bool is_stored = true;
  };

  // Two lanes that can halve their lines do so, which takes half the shuffles.
  static GEMMARY_DEVICE constexpr Share share_of(int lane) {
    Share share;
    for (int bit = 1; bit < 32; bit *= 2) {
      if (!(kLanes & bit)) continue;
      if (share.count % 2) {
        share.is_stored &= !(lane & bit);
      } else {
        share.count /= 2;
        share.first += lane & bit ? share.count : 0;
      }
    }
    return share;
  }
  static constexpr int kShare = share_of(0).count;

 public:
  GEMMARY_DEVICE void begin(const Matrix<Partial>& slots, const Piece& piece) {
    if (!starts_slot(piece)) return;
#pragma unroll
    for (Partial& partial : partials_) partial = Fold::of_nothing();
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      slots_[i] = slot_of(slots, piece, i);
      // This load has until `flush` to arrive.
      const bool is_in_use = slots_[i] && is_slot_in_use(piece);
      earlier_[i] = is_in_use ? arch::load_global<Partial>(slots_[i]) : Fold::of_nothing();
    }
  }

  GEMMARY_DEVICE void take(int row, int column, Term term) { term_at(row, column) = term; }

  GEMMARY_DEVICE void write(const Matrix<Partial>&, const Piece& piece) {
    pad(piece);
#pragma unroll
    for (int line = 0; line < kCount; ++line) {
      Fold::absorb(partials_[line], terms_[line], [&](int i) {
        return KeepsRows ? piece.in_d(0, i).column : piece.in_d(i, 0).row;
      });
    }
  }

  GEMMARY_DEVICE void end(const Matrix<Partial>&, const Piece& piece) {
    if (ends_slot(piece)) join_lanes<1, kCount>();
  }

  GEMMARY_DEVICE void flush(const Matrix<Partial>&, const Piece& piece) {
    if (!ends_slot(piece)) return;
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      if (is_slot_in_use(piece)) partials_[i] = Fold::join(earlier_[i], partials_[i]);
      if (slots_[i]) arch::store_global(slots_[i], partials_[i]);
    }
  }

 private:
  static GEMMARY_DEVICE int lane() { return arch::thread_index() % 32; }

  static GEMMARY_DEVICE bool starts_slot(const Piece& piece) {
    return (KeepsColumns || piece.starts_band) && (KeepsRows || piece.starts_strip);
  }

  static GEMMARY_DEVICE bool ends_slot(const Piece& piece) {
    return (KeepsColumns || piece.ends_band) && (KeepsRows || piece.ends_strip);
  }

  static GEMMARY_DEVICE bool is_slot_in_use(const Piece& piece) {
    return !KeepsRows && piece.laps.row > 0 || !KeepsColumns && piece.laps.column > 0;
  }

  GEMMARY_DEVICE Term& term_at(int row, int column) {
    if constexpr (KeepsColumns) return terms_[column][row];
    return KeepsRows ? terms_[row][column] : terms_[0][row * Piece::kColumns + column];
  }

  // Past an edge a tile may hold anything, NaN included.
  GEMMARY_DEVICE void pad(const Piece& piece) {
    MatrixCoord room{KeepsRows ? Piece::kHeight : piece.room.row,
                     KeepsColumns ? Piece::kWidth : piece.room.column};
    if (piece.is_inside || MatrixCoord{Piece::kHeight, Piece::kWidth} <= room) return;
    // Keeps this a branch, where a select for each term would slow every piece.
    arch::pin(KeepsRows ? room.column : room.row);
#pragma unroll
    for (int i = 0; i < Piece::kRows * Piece::kColumns; ++i) {
      const int row = i / Piece::kColumns, column = i % Piece::kColumns;
      if (!(piece.place(row, column) < room)) term_at(row, column) = Fold::padding();
    }
  }

  // Leaves the lane's Share in the first of its partials.
  template <int Bit, int Count>
  GEMMARY_DEVICE void join_lanes() {
    if constexpr (Bit < 32 && !(kLanes & Bit)) {
      join_lanes<2 * Bit, Count>();
    } else if constexpr (Bit < 32) {
      constexpr int kLeft = Count % 2 ? Count : Count / 2;
      const bool is_upper = lane() & Bit;
#pragma unroll
      for (int i = 0; i < kLeft; ++i) {
        const Partial lower = partials_[i], upper = partials_[Count - kLeft + i];
        partials_[i] =
            Fold::join(is_upper ? upper : lower, from_lane(is_upper ? lower : upper, lane() ^ Bit));
      }
      join_lanes<2 * Bit, kLeft>();
    }
  }

  static GEMMARY_DEVICE Partial from_lane(Partial partial, int lane) {
    auto moved = bit_cast<Vector<u32, sizeof(Partial) / 4>>(partial);
#pragma unroll
    for (u32& word : moved.words) word = arch::shuffle(word, lane);
    return bit_cast<Partial>(moved);
  }

  // The slot for one line of the lane's Share, or null if the lane does not store that.
  static GEMMARY_DEVICE Partial* slot_of(const Matrix<Partial>& slots, const Piece& piece, int i) {
    const Share share = share_of(lane());
    const int line = share.first + i;
    const MatrixCoord at = piece.place(KeepsRows * line, KeepsColumns * line);
    const bool is_in_d =
        KeepsRows ? at.row < piece.room.row : !KeepsColumns || at.column < piece.room.column;
    const MatrixCoord kept = piece.corner + at;
    const MatrixCoord slot =
        KeepsRows ? MatrixCoord{piece.slot.column, kept.row}
                  : MatrixCoord{piece.slot.row, KeepsColumns ? kept.column : piece.slot.column};
    Partial* address = slots.address_in_row(piece.batch, {}, slot);
    return share.is_stored && is_in_d ? address : nullptr;
  }

  Term terms_[kCount][kLength];
  Partial partials_[kCount];
  Partial* slots_[kShare];
  // What those held, from the tiles that had them before.
  Partial earlier_[kShare];
};

template <class Fold, class Piece>
using PerRowOutput = Reduction<Fold, Piece, true, false>;
template <class Fold, class Piece>
using PerColumnOutput = Reduction<Fold, Piece, false, true>;
template <class Fold, class Piece>
using ScalarOutput = Reduction<Fold, Piece, false, false>;

}  // namespace gemmary
