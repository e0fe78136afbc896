// The portable `store: staged`: through shared memory, so that a warp writes whole rows.
#pragma once

#include "epilogue/staging.cuh"

namespace gemmary {

template <class Config, class Piece>
class StagedStore {
  using Output = typename Config::Output;
  using Buffer = Staging<Output, Piece>;
  static constexpr int kVector = min(16 / kBytes<Output>, Piece::kWidth);

 public:
  static constexpr bool kTakesBoxes = false;

  GEMMARY_DEVICE StagedStore(const typename Config::Params&, int warp)
      : buffer_{Shared{Config::kStagingOffset} + warp * Buffer::kPieceBytes} {}

  template <class Value>
  GEMMARY_DEVICE void write(const typename Config::Params& params, const Piece& piece,
                            const Value (&values)[Piece::kRows][Piece::kColumns]) const {
    buffer_.put(piece, values);
    arch::sync_warp();
    if (piece.has_all_columns() && params.d.row_alignment >= kVector * kBytes<Output>) {
      buffer_.template copy_out<kVector>(Config::Grouping::destination(params), piece);
    } else {
      buffer_.template copy_out<1>(Config::Grouping::destination(params), piece);
    }
    arch::sync_warp();
  }

  GEMMARY_DEVICE void drain() const {}

 private:
  Buffer buffer_;
};

}  // namespace gemmary
