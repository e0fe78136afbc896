// An epilogue's other outputs. Each is told as a piece begins and ends, even an empty one. In
// between, it takes the piece's values one by one, and then writes them. It is flushed some time
// after that.
#pragma once

#include "epilogue/direct_store.cuh"

namespace gemmary {

template <class Value, class Piece>
class MatrixOutput {
 public:
  template <class Destination>
  GEMMARY_DEVICE void begin(const Destination&, const Piece&) {}

  GEMMARY_DEVICE void take(int row, int column, Value value) { values_[row][column] = value; }

  template <class Destination>
  GEMMARY_DEVICE void write(const Destination& matrix, const Piece& piece) const {
    write_piece(matrix, piece, values_);
  }

  template <class Destination>
  GEMMARY_DEVICE void end(const Destination&, const Piece&) {}
  template <class Destination>
  GEMMARY_DEVICE void flush(const Destination&, const Piece&) const {}

 private:
  Value values_[Piece::kRows][Piece::kColumns];
};

}  // namespace gemmary
