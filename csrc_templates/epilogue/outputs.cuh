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

  // The same, by way of D's staging buffers.
  template <bool InWholeBoxes, class Store, class Params, class Destination, class Map>
  GEMMARY_DEVICE void stage(Store& store, const Params& params, const Destination& matrix,
                            const Map& map, const Piece& piece) const {
    store.template write<InWholeBoxes>(params, matrix, map, piece, values_);
  }

  template <class Destination>
  GEMMARY_DEVICE void end(const Destination&, const Piece&) {}
  template <class Destination>
  GEMMARY_DEVICE void flush(const Destination&, const Piece&) const {}

 protected:
  Value values_[Piece::kRows][Piece::kColumns];
};

}  // namespace gemmary
