// A crew's finished pieces in shared memory, where fragments turn into whole rows.
#pragma once

#include "arch/memory.cuh"
#include "arch/thread.cuh"
#include "epilogue/piece.cuh"

namespace gemmary {

template <class Output, class Piece>
struct Staging {
  static constexpr int kRowBytes = Piece::kCrewWarps * Piece::kWidth * kBytes<Output>;
  static constexpr int kPieceBytes = Piece::kHeight * kRowBytes;

  Shared start;
  int first_column = 0;  // of this warp's piece

  GEMMARY_DEVICE Shared place(MatrixCoord at) const {
    const int column = first_column + at.column;
    return start + SwizzledRows<kRowBytes>::offset(at.row, column * kBytes<Output>);
  }

  template <class Value>
  GEMMARY_DEVICE void put(const Piece& piece,
                          const Value (&values)[Piece::kRows][Piece::kColumns]) const {
    constexpr int kVector = Piece::template kVector<Output>;
#pragma unroll
    for (int row = 0; row < Piece::kRows; ++row) {
#pragma unroll
      for (int column = 0; column < Piece::kColumns; column += kVector) {
        arch::store_shared(place(piece.place(row, column)),
                           pack<Output, kVector>(&values[row][column]));
      }
    }
  }

  // Neighbouring lanes take neighbouring runs of Count elements, so that their stores coalesce.
  template <int Count, class Destination>
  GEMMARY_DEVICE void copy_out(const Destination& d, const Piece& piece) const {
    constexpr int kPerRow = Piece::kWidth / Count;
    constexpr int kLanesPerRow = min(32, kPerRow), kRowStep = 32 / kLanesPerRow;
    const int lane = arch::thread_index() % 32;
    const int rows = min(+Piece::kHeight, piece.room.row);
    const int columns = min(+Piece::kWidth, piece.room.column);
#pragma unroll 1
    for (int column = lane % kLanesPerRow * Count; column < columns; column += 32 * Count) {
      MatrixCoord at{lane / kLanesPerRow, column};
      Output* to = d.address(piece.batch, piece.corner + at);
#pragma unroll 4
      for (; at.row < rows; at.row += kRowStep, to += kRowStep * d.row_stride) {
        if constexpr (Destination::kRowInterleave > 1)
          to = d.address(piece.batch, piece.corner + at);
        if constexpr (Destination::kMayScatter) {
          const int row = d.stored_row(piece.corner.row + at.row);
          if (row < 0) continue;
          to = d.address(piece.batch, {row, piece.corner.column + column});
        }
        arch::store_global(to, arch::load_shared<Vector<Output, Count>>(place(at)));
      }
    }
  }
};

}  // namespace gemmary
