// An epilogue's other outputs over one piece. Each takes its values one by one, then writes.
#pragma once

#include "arch/thread.cuh"
#include "epilogue/direct_store.cuh"
#include "epilogue/folds.cuh"

namespace gemmary {

template <class Value, class Piece>
class MatrixOutput {
 public:
  GEMMARY_DEVICE void take(const Piece&, int row, int column, Value value) {
    values_[row][column] = value;
  }

  template <class Destination>
  GEMMARY_DEVICE void write(const Destination& matrix, const Piece& piece) const {
    write_piece(matrix, piece, values_);
  }

 private:
  Value values_[Piece::kRows][Piece::kColumns];
};

// Reduces a piece along the axes that are not kept. Each piece has its own place for its partials,
// and kernel/fold.cuh joins those in a fixed order.
template <class Fold, class Piece, bool KeepsRows, bool KeepsColumns>
class Reduction {
  using Value = typename Fold::Value;
  static constexpr int kCount = KeepsRows ? Piece::kRows : KeepsColumns ? Piece::kColumns : 1;
  static constexpr int kLanes =
      (KeepsColumns ? 0 : Piece::kColumnLanes) | (KeepsRows ? 0 : 31 - Piece::kColumnLanes);

 public:
  GEMMARY_DEVICE Reduction() {
#pragma unroll
    for (Value& value : values_) value = Fold::identity();
  }

  // An edge tile's padding may hold anything, NaN included.
  GEMMARY_DEVICE void take(const Piece& piece, int row, int column, Value value) {
    Value& joined = values_[KeepsRows ? row : KeepsColumns ? column : 0];
    if (piece.place(row, column) < piece.room) joined = Fold::join(joined, value);
  }

  GEMMARY_DEVICE void write(const Matrix<Value>& partials, const Piece& piece) {
    const int lane = arch::thread_index() % 32;
    const MatrixCoord index{piece.corner.row / Piece::kHeight, piece.corner.column / Piece::kWidth};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int bit = 1; bit < 32; bit *= 2) {
        if (kLanes & bit)
          values_[i] = Fold::join(values_[i], arch::shuffle(values_[i], lane ^ bit));
      }
      const MatrixCoord at =
          piece.place(KeepsRows * i, KeepsColumns * i) * MatrixCoord{KeepsRows, KeepsColumns};
      const MatrixCoord kept = piece.corner + at;
      const MatrixCoord slot = KeepsRows      ? MatrixCoord{index.column, kept.row}
                               : KeepsColumns ? MatrixCoord{index.row, kept.column}
                                              : index;
      if (!(lane & kLanes) && at < piece.room)
        arch::store_global(partials.address(piece.batch, slot), values_[i]);
    }
  }

 private:
  Value values_[kCount];
};

template <class Fold, class Piece>
using PerRowOutput = Reduction<Fold, Piece, true, false>;
template <class Fold, class Piece>
using PerColumnOutput = Reduction<Fold, Piece, false, true>;
template <class Fold, class Piece>
using ScalarOutput = Reduction<Fold, Piece, false, false>;

}  // namespace gemmary
