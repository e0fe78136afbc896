// Inputs that are copied to shared memory, at HeldAt, during Hopper's mainloop. While tiles stream
// in and out, a load from global memory takes longer than a piece's arithmetic.
#pragma once

#include "arch/async_copy.cuh"
#include "arch/mbarrier.cuh"
#include "arch/tma.cuh"
#include "epilogue/inputs.cuh"

namespace gemmary {

template <class T, class Piece, bool ByRow, int HeldAt>
class HeldInput : public ArrayInput<T, Piece, ByRow, true> {
  using Base = ArrayInput<T, Piece, ByRow, true>;

 public:
  static GEMMARY_DEVICE bool is_held(const Matrix<T>& matrix) {
    return matrix.row_alignment == 16 && (!ByRow || matrix.row_stride > 0);
  }

  GEMMARY_DEVICE void fetch(const Matrix<T>& matrix, const Piece& piece) {
    if (!piece.has_held_inputs && !is_held(matrix)) return this->gather(matrix, piece);
    this->fill(piece, [&](MatrixCoord at) {
      return arch::load_shared<typename Base::Values>(place(piece, at));
    });
  }

 protected:
  static constexpr int kRowBytes = Piece::kWidth * kBytes<T>;
  static constexpr int kPieceBytes = (ByRow ? Piece::kHeight : 1) * kRowBytes;

  static GEMMARY_DEVICE Shared place(const Piece& piece, MatrixCoord at) {
    return Shared{u32(HeldAt + (ByRow ? piece.number : piece.top_number) * kPieceBytes)} +
           SwizzledRows<kRowBytes>::offset(at.row, at.column * kBytes<T>);
  }
};

template <class T, class Piece, int HeldAt>
struct HeldPerColumnInput : HeldInput<T, Piece, false, HeldAt> {
  using Held = HeldInput<T, Piece, false, HeldAt>;

  static GEMMARY_DEVICE void prefetch(const Matrix<T>& matrix, const Piece& piece) {
    constexpr int kVector = 16 / kBytes<T>;
    const MatrixCoord at{0, arch::thread_index() % 32 * kVector};
    if (!Held::is_held(matrix) || at.column >= Piece::kWidth || !piece.is_in_top_band) return;
    const int valid = at < piece.room ? min(piece.room.column - at.column, kVector) : 0;
    arch::copy_async<16>(Held::place(piece, at),
                         matrix.address_in_row(piece.batch, piece.corner, at), valid * kBytes<T>);
  }
};

// A matrix input, copied by TMA since L1 cannot keep enough of a matrix's lines in flight.
template <class T, class Piece, int HeldAt>
struct HeldMatrixInput : HeldInput<T, Piece, true, HeldAt> {
  using Held = HeldInput<T, Piece, true, HeldAt>;

  static GEMMARY_DEVICE int box_bytes(const Matrix<T>& matrix) {
    return Held::is_held(matrix) ? Held::kPieceBytes : 0;
  }

  static GEMMARY_DEVICE void load_box(const Matrix<T>& matrix, const Piece& piece,
                                      const TensorMap& map, Shared barrier) {
    if (!Held::is_held(matrix) || !arch::elect_lane()) return;
    arch::load_box(Held::place(piece, {0, 0}),
                   {map, matrix.stored(piece.batch), piece.corner, true}, barrier);
  }
};

// One warp's copies of held inputs. It has a barrier for each of the pieces that take turns, or
// else one for a whole tile.
template <int FirstBarrier, int Turns>
class HeldArrivals {
 public:
  GEMMARY_DEVICE explicit HeldArrivals(int warp) : first_{u32(FirstBarrier + 8 * Turns * warp)} {
    if (arch::elect_lane()) {
      for (int turn = 0; turn < Turns; ++turn) arch::barrier_init(barrier(turn), 1);
    }
    arch::fence_barrier_init();
    arch::sync_warp();
  }

  GEMMARY_DEVICE Shared barrier(int turn) const { return first_ + 8 * turn; }

  // The turn's last copies must have been awaited, and every lane must have read them.
  GEMMARY_DEVICE void expect(int turn, int box_bytes) {
    arch::sync_warp();
    if (arch::elect_lane()) arch::barrier_arrive_expecting(barrier(turn), box_bytes);
    parities_ ^= 1 << turn;
  }

  GEMMARY_DEVICE void await(int turn) const {
    arch::barrier_wait(barrier(turn), parities_ >> turn & 1);
  }

  GEMMARY_DEVICE void await_all() const {
    arch::commit_copies();
    arch::await_copies<0>();
#pragma unroll
    for (int turn = 0; turn < Turns; ++turn) await(turn);
    arch::sync_warp();
  }

 private:
  const Shared first_;
  int parities_ = -1;
};

}  // namespace gemmary
