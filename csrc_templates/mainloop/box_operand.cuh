// One operand's tile as TMA writes it and wgmma reads it: a row of swizzled boxes.
#pragma once

#include "arch/tma.cuh"
#include "arch/wgmma.cuh"
#include "pairing/whole.cuh"

namespace gemmary {

// The tile is Extent by Depth. Sharers blocks need the same tile: each loads some rows for all.
// A K-major operand has Operand::kLines rows for each position along M or N.
// The Pairing says which ranges of the operand make up Extent.
template <class Operand, int Extent, int Depth, int Sharers, class Pairing = Whole>
struct BoxOperand {
  static constexpr bool kKMajor = Operand::kKMajor;
  static constexpr int kSpan = Operand::kSwizzleBytes;
  static constexpr int kElementBytes = sizeof(typename Operand::SharedElement);
  static constexpr int kRows = kKMajor ? Extent * Operand::kLines : Depth;
  static constexpr int kBoxColumns = kSpan / kElementBytes;
  static constexpr int kBoxes = (kKMajor ? Depth : Extent) / kBoxColumns;
  static constexpr int kBoxBytes = kRows * kSpan;
  static constexpr int kTileBytes = kBoxes * kBoxBytes;
  static constexpr int kRowRanges = kKMajor ? Pairing::kRanges : 1, kCopies = kBoxes * kRowRanges;
  static_assert(kRows % (8 * Sharers * kRowRanges) == 0, "a share must be whole swizzle patterns");

  struct Source {
    const TensorMap& map;
    Batch batch;
    int origin;  // along M or N
    int share;
    u16 sharers;  // their ranks, as bits
    bool read_once;
    int range_pitch = 0;
  };

  // The bytes that one stage's copies bring.
  // TMA is slow to fill rows with zeros, so a skinny operand's boxes are cut down to its height.
  // The rest of the tile keeps whatever was there, and reaches only sums that are never stored.
  static GEMMARY_DEVICE int loaded_bytes(int extent) {
    return Operand::kClipsBox ? min(extent, +kRows) * kSpan * kBoxes : kTileBytes;
  }

  static GEMMARY_DEVICE void load(Shared tile, const Source& source, int k, Shared barrier) {
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      const Shared to = tile + copy % kBoxes * kBoxBytes + start_of(source, copy).row * kSpan;
      if constexpr (Sharers == 1) {
        arch::load_box(to, box_at(source, k, copy), barrier);
      } else {
        arch::multicast_box(to, box_at(source, k, copy), barrier, source.sharers);
      }
    }
  }

  static GEMMARY_DEVICE void prefetch(const Source& source, int k) {
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) arch::prefetch_box(box_at(source, k, copy));
  }

  // Where the element at (position along M or N, k) lies, before swizzling.
  static GEMMARY_DEVICE constexpr u32 offset(int position, int k) {
    const u32 row = kKMajor ? position * Operand::kLines : k, column = kKMajor ? k : position;
    return column / kBoxColumns * kBoxBytes + row * kSpan + column % kBoxColumns * kElementBytes;
  }

  static GEMMARY_DEVICE u64 describe(Shared start) {
    return arch::describe_operand<kSpan, kBoxBytes>(start);
  }

 private:
  static GEMMARY_DEVICE MatrixCoord start_of(const Source& source, int copy) {
    return {(copy / kBoxes * Sharers + source.share) * (kRows / kRowRanges / Sharers),
            copy % kBoxes * kBoxColumns};
  }

  static GEMMARY_DEVICE Box box_at(const Source& source, int k, int copy) {
    const int origin =
        source.origin + Pairing::template shift_of_copy<Extent, kCopies>(copy, source.range_pitch);
    const MatrixCoord tile = kKMajor ? MatrixCoord{origin, k} : MatrixCoord{k, origin};
    return {source.map, source.batch, tile + start_of(source, copy), source.read_once};
  }
};

}  // namespace gemmary
