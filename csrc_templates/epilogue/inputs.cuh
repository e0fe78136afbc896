// An epilogue's inputs over one piece. Each is fetched whole, so that its loads overlap.
#pragma once

#include "arch/async_copy.cuh"
#include "arch/memory.cuh"
#include "arch/thread.cuh"
#include "epilogue/piece.cuh"

namespace gemmary {

template <class T, class Piece>
class ScalarInput {
 public:
  GEMMARY_DEVICE void fetch(const Scalar<T>& scalar) {
    value_ = scalar.data ? arch::load_global<T>(scalar.data) : scalar.value;
  }
  GEMMARY_DEVICE T at(int, int) const { return value_; }

 private:
  T value_;
};

// A matrix, or a vector that repeats along one axis. It reads as zero outside D, or if not wanted.
//
// While tiles stream in and out, a load from global memory takes longer than a piece's arithmetic.
// So an input with room at HeldAt in shared memory is copied there during the mainloop.
template <class T, class Piece, bool ByRow, bool ByColumn, int HeldAt>
class ArrayInput {
  static constexpr int kRows = ByRow ? Piece::kRows : 1;
  static constexpr int kColumns = ByColumn ? Piece::kColumns : 1;
  static constexpr int kVector = ByColumn ? Piece::template kVector<T> : 1;
  static constexpr int kHeight = ByRow ? Piece::kHeight : 1, kRowBytes = Piece::kWidth * kBytes<T>;
  using Values = Vector<T, kVector>;

 public:
  template <class Source>
  static GEMMARY_DEVICE void prefetch(const Source& matrix, const Piece& piece,
                                      bool wanted = true) {
    if (!wanted) return;
    const int lane = arch::thread_index() % 32;
    if (is_held(matrix)) {
      hold(matrix, piece, lane);
    } else if (ByRow && ByColumn) {
      // Each lane asks L2 for one end of one row.
      const MatrixCoord at{lane / 2 % kHeight, lane % 2 * (Piece::kWidth - 1)};
      if (at < piece.room) arch::prefetch_line(matrix.address(piece.batch, piece.corner + at));
    }
  }

  template <class Source>
  GEMMARY_DEVICE void fetch(const Source& matrix, const Piece& piece, bool wanted = true) {
    if (!wanted) {
      fill(piece, [](MatrixCoord) { return Values{}; });
    } else if (is_held(matrix)) {
      fill(piece, [&](MatrixCoord at) { return arch::load_shared<Values>(held(piece, at)); });
    } else if (kVector > 1 && HeldAt < 0 && piece.allows_vectors(matrix)) {
      fill(piece, [&](MatrixCoord at) {
        return at.row < piece.room.row
                   ? arch::load_global<Values>(matrix.address_in_row(piece.batch, piece.corner, at))
                   : Values{};
      });
    } else {
      fill(piece, [&](MatrixCoord at) {
        Values values;
#pragma unroll
        for (int i = 0; i < kVector; ++i, ++at.column) {
          const T* address = matrix.address(piece.batch, piece.corner + at);
          values.set(i, at < piece.room ? arch::load_global<T>(address) : T{});
        }
        return values;
      });
    }
  }

  GEMMARY_DEVICE T at(int row, int column) const {
    return values_[row % kRows][column % kColumns / kVector][column % kVector];
  }

 private:
  template <class Source>
  static GEMMARY_DEVICE bool is_held(const Source& matrix) {
    return HeldAt >= 0 && matrix.row_alignment == 16;
  }

  static GEMMARY_DEVICE Shared held(const Piece& piece, MatrixCoord at) {
    return Shared{u32(HeldAt + piece.number * kHeight * kRowBytes)} +
           SwizzledRows<kRowBytes>::offset(at.row, at.column * kBytes<T>);
  }

  template <class Source>
  static GEMMARY_DEVICE void hold(const Source& matrix, const Piece& piece, u32 lane) {
    if constexpr (HeldAt >= 0) {
      constexpr int kPerRow = kRowBytes / 16, kChunks = kHeight * kPerRow;
#pragma unroll
      for (int first = 0; first < kChunks; first += 32) {
        const u32 chunk = first + lane;
        const MatrixCoord at{int(chunk / kPerRow), int(chunk % kPerRow * 16 / sizeof(T))};
        const int valid =
            at < piece.room ? least(piece.room.column - at.column, 16 / kBytes<T>) : 0;
        if (chunk >= kChunks) continue;
        arch::copy_async<16>(held(piece, at), matrix.address_in_row(piece.batch, piece.corner, at),
                             valid * kBytes<T>);
      }
    }
  }

  template <class Load>
  GEMMARY_DEVICE void fill(const Piece& piece, Load load) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int column = 0; column < kColumns; column += kVector) {
        values_[row][column / kVector] =
            load(piece.place(row, column) * MatrixCoord{ByRow, ByColumn});
      }
    }
  }

  Values values_[kRows][kColumns / kVector];
};

template <class T, class Piece>
using PerRowInput = ArrayInput<T, Piece, true, false, -1>;
template <class T, class Piece, int HeldAt = -1>
using PerColumnInput = ArrayInput<T, Piece, false, true, HeldAt>;
template <class T, class Piece, int HeldAt = -1>
using MatrixInput = ArrayInput<T, Piece, true, true, HeldAt>;

}  // namespace gemmary
