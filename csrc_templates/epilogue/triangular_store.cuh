// Keeps D and the other matrix outputs to a triangle. A piece that lies inside it is stored as any
// other is. One that the diagonal crosses, and any mirror image, goes an element at a time.
#pragma once

#include "epilogue/functions.cuh"
#include "epilogue/outputs.cuh"
#include "layout/triangle.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// Of a piece that lies wholly inside both D and the triangle.
template <class Destination, class Piece, class Value>
GEMMARY_DEVICE void write_mirror_image(const Destination& matrix, const Piece& piece,
                                       const Value (&values)[Piece::kRows][Piece::kColumns]) {
  const auto turned = [](MatrixCoord at) { return MatrixCoord{at.column, at.row}; };
  auto* first = matrix.address(piece.batch, turned(piece.in_d(0, 0)));
#pragma unroll
  for (int i = 0; i < Piece::kRows * Piece::kColumns; ++i) {
    const int row = i / Piece::kColumns, column = i % Piece::kColumns;
    arch::store_global(
        first + matrix.offset(turned(Piece::step(row, column))),
        convert<typename Destination::Element>(functions::conj(values[row][column])));
  }
}

// With IsInside, the piece is known to lie wholly inside both D and the triangle.
template <class Triangle, bool IsInside, class Destination, class Piece, class Value,
          class WriteWhole>
GEMMARY_DEVICE void write_triangle(const Destination& matrix, const Piece& piece,
                                   const Value (&values)[Piece::kRows][Piece::kColumns],
                                   WriteWhole write_whole) {
  if constexpr (IsInside) {
    write_whole();
    if constexpr (Triangle::kMirrors) write_mirror_image(matrix, piece, values);
    return;
  }
  // The warps of a crew store together, so they must decide alike.
  const Span depths = Triangle::depths_of(piece.corner - MatrixCoord{0, piece.column_in_crew},
                                          {Piece::kHeight, Piece::kCrewWarps * Piece::kWidth});
  const bool is_inside = depths.start > 0;
  if (is_inside) write_whole();
  if (depths.end <= 0 || (is_inside && !Triangle::kMirrors)) return;
  if (is_inside && MatrixCoord{Piece::kHeight, Piece::kWidth} <= piece.room)
    return write_mirror_image(matrix, piece, values);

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
template <class Triangle, class Piece, class Store>
struct TriangularStore : Store {
  using Store::Store;

  // Tiles that need masking are few, and would make an unrolled epilogue several times as long.
  template <class Params>
  static GEMMARY_DEVICE bool takes_whole_boxes(const Params& params, const Work& work,
                                               bool is_in_place) {
    const MatrixCoord size = work.end - work.origin;
    return Triangle::depths_of(work.origin, size).start > 0 && size.row % Piece::kHeight == 0 &&
           size.column % (Piece::kCrewWarps * Piece::kWidth) == 0 &&
           Store::takes_whole_boxes(params, work, is_in_place);
  }

  template <bool InWholeBoxes = false, class Params, class Values>
  GEMMARY_DEVICE void write(const Params& params, const Piece& piece, const Values& values) {
    write_triangle<Triangle, InWholeBoxes>(params.d, piece, values, [&] {
      if constexpr (InWholeBoxes) {
        Store::template write<true>(params, piece, values);
      } else {
        Store::write(params, piece, values);
      }
    });
  }

  template <bool InWholeBoxes, class Params, class Destination, class Values>
  GEMMARY_DEVICE void write(const Params& params, const Destination& matrix, const TensorMap& map,
                            const Piece& piece, const Values& values) {
    write_triangle<Triangle, InWholeBoxes>(matrix, piece, values, [&] {
      Store::template write<InWholeBoxes>(params, matrix, map, piece, values);
    });
  }
};

template <class Triangle, class Value, class Piece>
struct TriangularOutput : MatrixOutput<Value, Piece> {
  template <class Destination>
  GEMMARY_DEVICE void write(const Destination& matrix, const Piece& piece) const {
    write_triangle<Triangle, false>(matrix, piece, this->values_,
                                    [&] { write_piece(matrix, piece, this->values_); });
  }
};

}  // namespace gemmary
