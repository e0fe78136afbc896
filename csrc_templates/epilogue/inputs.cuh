// An epilogue's inputs over one piece. Each is fetched whole, so that its loads overlap.
#pragma once

#include "arch/memory.cuh"
#include "arch/thread.cuh"
#include "epilogue/piece.cuh"

namespace gemmary {

template <class T, class Piece>
class ScalarInput {
 public:
  GEMMARY_DEVICE void fetch(const Scalar<T>& scalar) {
    if (scalar.data) arch::await_previous_kernel();
    value_ = scalar.data ? arch::load_global<T>(scalar.data) : scalar.value;
  }
  GEMMARY_DEVICE T at(int, int) const { return value_; }

 private:
  T value_;
};

// A matrix, or a vector that repeats along one axis. It reads as zero outside D, or if not wanted.
template <class T, class Piece, bool ByRow, bool ByColumn>
class ArrayInput {
  static constexpr int kRows = ByRow ? Piece::kRows : 1;
  static constexpr int kColumns = ByColumn ? Piece::kColumns : 1;
  static constexpr int kVector = ByColumn ? Piece::template kVector<T> : 1;

 public:
  using Values = Vector<T, kVector>;

  // Each lane asks L2 for one end of one row. A tall piece is narrow, and one end is enough.
  template <class Source>
  static GEMMARY_DEVICE void prefetch(const Source& matrix, const Piece& piece,
                                      bool wanted = true) {
    const int lane = arch::thread_index() % 32;
    const MatrixCoord at{lane % Piece::kHeight, lane / Piece::kHeight % 2 * (Piece::kWidth - 1)};
    if (ByRow && ByColumn && wanted && at < piece.room)
      arch::prefetch_line(matrix.address(piece.batch, piece.corner + at));
  }

  template <class Source>
  GEMMARY_DEVICE void fetch(const Source& matrix, const Piece& piece, bool wanted = true) {
    if (!wanted) {
      fill(piece, [](MatrixCoord) { return Values{}; });
    } else if (kVector > 1 && piece.allows_vectors(matrix)) {
      fill(piece, [&](MatrixCoord at) {
        return at.row < piece.room.row
                   ? arch::load_global<Values>(matrix.address_in_row(piece.batch, piece.corner, at))
                   : Values{};
      });
    } else {
      gather(matrix, piece);
    }
  }

  GEMMARY_DEVICE T at(int row, int column) const {
    return values_[row % kRows][column % kColumns / kVector][column % kVector];
  }

 protected:
  template <class Source>
  GEMMARY_DEVICE void gather(const Source& matrix, const Piece& piece) {
    const MatrixCoord first = piece.lane_origin * MatrixCoord{ByRow, ByColumn};
    fill(piece, [&](MatrixCoord at) {
      Values values;
#pragma unroll
      for (int i = 0; i < kVector; ++i, ++at.column) {
        const T* address = matrix.address(piece.batch, piece.corner + first, at - first);
        values.set(i, at < piece.room ? arch::load_global<T>(address) : T{});
      }
      return values;
    });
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

 private:
  Values values_[kRows][kColumns / kVector];
};

template <class T, class Piece>
struct PerRowInput : ArrayInput<T, Piece, true, false> {
  // The warp's first piece asks for the lines of all its bands, which are few enough to wait in L1.
  static GEMMARY_DEVICE void prefetch(const Matrix<T>& vector, const Piece& piece) {
    const int row = min(arch::thread_index() % 32 * 16, Piece::kWarpHeight - 1);
    if (piece.starts_band && piece.is_in_top_band && piece.room.row > 0) {
      const MatrixCoord at{piece.corner.row + min(row, piece.room.row - 1), 0};
      arch::prefetch_line_to_l1(vector.address(piece.batch, at));
    }
  }

  GEMMARY_DEVICE void fetch(const Matrix<T>& vector, const Piece& piece) {
    if (piece.starts_band) this->gather(vector, piece);
  }
};

template <class T, class Piece>
using PerColumnInput = ArrayInput<T, Piece, false, true>;
template <class T, class Piece>
using MatrixInput = ArrayInput<T, Piece, true, true>;

// The arrivals of an epilogue that holds no input in shared memory, and so has nothing to wait for.
struct NoArrivals {
  GEMMARY_DEVICE explicit NoArrivals(int) {}
  GEMMARY_DEVICE Shared barrier(int) const { return {}; }
  GEMMARY_DEVICE void expect(int, int) const {}
  GEMMARY_DEVICE void await(int) const {}
  GEMMARY_DEVICE void await_all() const {}
};

}  // namespace gemmary
