// Hopper's `store: staged`: each warp stages a piece and leaves the writing to TMA.
#pragma once

#include "arch/matrix_copy.cuh"
#include "arch/tma.cuh"
#include "epilogue/staging.cuh"

namespace gemmary {

template <class Config, class Piece>
class BoxStore {
  using Output = typename Config::Output;
  using Buffer = Staging<Output, Piece>;
  static constexpr int kBuffers = Config::kStagingBuffers;

 public:
  static constexpr bool kTakesBoxes = true;

  // Whether TMA can store D. It would overrun a row that ends inside a 16-byte chunk.
  static GEMMARY_DEVICE bool fits_boxes(const typename Config::Params& params, int columns) {
    return params.d.row_alignment == 16 && columns % (16 / kBytes<Output>) == 0;
  }

  GEMMARY_DEVICE BoxStore(const typename Config::Params& params, int warp)
      : buffers_(Shared{Config::kStagingOffset} + warp * kBuffers * Buffer::kPieceBytes) {
    if (arch::elect_lane()) arch::prefetch_map(params.d_map);
  }

  template <bool KnownToFit = false, class Value>
  GEMMARY_DEVICE void write(const typename Config::Params& params, const Piece& piece,
                            const Value (&values)[Piece::kRows][Piece::kColumns]) {
    const Buffer buffer{buffers_ + next_ * Buffer::kPieceBytes};
    next_ = next_ + 1 == kBuffers ? 0 : next_ + 1;
    arch::await_box_stores<kBuffers - 1>();
    arch::sync_warp();
    put(buffer, piece, values);
    arch::fence_async_proxy();
    arch::sync_warp();

    if (!KnownToFit && !fits_boxes(params, min(+Piece::kWidth, piece.room.column))) {
      buffer.template copy_out<1>(params.d, piece);
    } else if (arch::elect_lane()) {
      arch::store_box({params.d_map, piece.batch, piece.corner}, buffer.start);
    }
    // Even an empty group counts, which keeps one group to each buffer.
    arch::commit_box_stores();
  }

  GEMMARY_DEVICE void drain() { arch::await_box_stores<0>(); }

 private:
  template <class Value>
  static GEMMARY_DEVICE void put(const Buffer& buffer, const Piece& piece,
                                 const Value (&values)[Piece::kRows][Piece::kColumns]) {
    if constexpr (sizeof(Output) == 2 && Piece::kWidth % 16 == 0) {
      const int lane = arch::thread_index() % 32;
#pragma unroll
      for (int column = 0; column < Piece::kColumns; column += 4) {
        u32 words[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          words[i] = pack<Output, 2>(&values[i % 2][column + i / 2 * 2]).words[0];
        }
        arch::store_matrices(buffer.place({lane % 16, column * 4 + lane / 16 * 8}), words);
      }
    } else {
      buffer.put(piece, values);
    }
  }

  Shared buffers_;
  int next_ = 0;
};

}  // namespace gemmary
