// Keeps D and the other matrix outputs to a triangle. A piece that lies inside it is stored as any
// other is. One that the diagonal crosses, and any mirror image, goes an element at a time.
#pragma once

#include "epilogue/functions.cuh"
#include "epilogue/outputs.cuh"
#include "layout/triangle.cuh"

namespace gemmary {

template <class Triangle, class Destination, class Piece, class Value, class WriteWhole>
GEMMARY_DEVICE void write_triangle(const Destination& matrix, const Piece& piece,
                                   const Value (&values)[Piece::kRows][Piece::kColumns],
                                   WriteWhole write_whole) {
  // The warps of a crew store together, so they must decide alike.
  const Span depths = Triangle::depths_of(piece.corner - MatrixCoord{0, piece.column_in_crew},
                                          {Piece::kHeight, Piece::kCrewWarps * Piece::kWidth});
  const bool is_inside = depths.start > 0;
  if (is_inside) write_whole();
  if (depths.end <= 0 || (is_inside && !Triangle::kMirrors)) return;

  using T = typename Destination::Element;
#pragma unroll
  for (int i = 0; i < Piece::kRows * Piece::kColumns; ++i) {
    const int row = i / Piece::kColumns, column = i % Piece::kColumns;
    const MatrixCoord at = piece.in_d(row, column);
    const int depth = Triangle::depth_of(at);
    if (depth < 0 || !(piece.place(row, column) < piece.room)) continue;
    Value value = values[row][column];
    if constexpr (Triangle::kMirrors && kComplex<Value>) {
      if (depth == 0) value.imag = 0;
    }
    if (!is_inside) arch::store_global(matrix.address(piece.batch, at), convert<T>(value));
    if (Triangle::kMirrors && depth > 0) {
      arch::store_global(matrix.address(piece.batch, {at.column, at.row}),
                         convert<T>(functions::conj(value)));
    }
  }
}

// Any other store, for a triangle.
template <class Triangle, class Store>
struct TriangularStore : Store {
  using Store::Store;

  template <bool InWholeBoxes = false, class Params, class Piece, class Values>
  GEMMARY_DEVICE void write(const Params& params, const Piece& piece, const Values& values) {
    write_triangle<Triangle>(params.d, piece, values, [&] {
      if constexpr (InWholeBoxes) {
        Store::template write<true>(params, piece, values);
      } else {
        Store::write(params, piece, values);
      }
    });
  }

  template <bool InWholeBoxes, class Params, class Destination, class Piece, class Values>
  GEMMARY_DEVICE void write(const Params& params, const Destination& matrix, const TensorMap& map,
                            const Piece& piece, const Values& values) {
    write_triangle<Triangle>(matrix, piece, values, [&] {
      Store::template write<InWholeBoxes>(params, matrix, map, piece, values);
    });
  }
};

template <class Triangle, class Value, class Piece>
struct TriangularOutput : MatrixOutput<Value, Piece> {
  template <class Destination>
  GEMMARY_DEVICE void write(const Destination& matrix, const Piece& piece) const {
    write_triangle<Triangle>(matrix, piece, this->values_,
                             [&] { write_piece(matrix, piece, this->values_); });
  }
};

}  // namespace gemmary
