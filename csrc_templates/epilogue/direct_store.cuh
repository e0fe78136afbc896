// `store: direct`, CUTLASS's DirectEpilogueTensorOp: from registers straight to global memory.
#pragma once

#include "arch/memory.cuh"
#include "epilogue/piece.cuh"

namespace gemmary {

template <class Destination, class Piece, class Value>
GEMMARY_DEVICE void write_piece(const Destination& matrix, const Piece& piece,
                                const Value (&values)[Piece::kRows][Piece::kColumns]) {
  using T = typename Destination::Element;
  constexpr int kVector = Piece::template kVector<T>;
  const bool in_vectors = piece.allows_vectors(matrix);
#pragma unroll
  for (int row = 0; row < Piece::kRows; ++row) {
    if (piece.place(row, 0).row >= piece.room.row) continue;
    MatrixCoord corner = piece.corner;
    if constexpr (Destination::kMayScatter) {
      const int stored = matrix.stored_row(piece.in_d(row, 0).row);
      if (stored < 0) continue;
      corner.row = stored - piece.place(row, 0).row;
    }
    if (in_vectors) {
#pragma unroll
      for (int column = 0; column < Piece::kColumns; column += kVector) {
        arch::store_global(matrix.address_in_row(piece.batch, corner, piece.place(row, column)),
                           pack<T, kVector>(&values[row][column]));
      }
    } else {
#pragma unroll
      for (int column = 0; column < Piece::kColumns; ++column) {
        const MatrixCoord at = piece.place(row, column);
        if (at.column >= piece.room.column) continue;
        arch::store_global(
            matrix.address(piece.batch, corner + piece.lane_origin, piece.step(row, column)),
            convert<T>(values[row][column]));
      }
    }
  }
}

template <class Config, class Piece>
struct DirectStore {
  static constexpr bool kTakesBoxes = false;

  GEMMARY_DEVICE DirectStore(const typename Config::Params&, int) {}

  template <class Value>
  GEMMARY_DEVICE void write(const typename Config::Params& params, const Piece& piece,
                            const Value (&values)[Piece::kRows][Piece::kColumns]) const {
    write_piece(Config::Grouping::destination(params), piece, values);
  }

  GEMMARY_DEVICE void drain() const {}
};

}  // namespace gemmary
