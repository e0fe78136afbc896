// One operand's tile as TMA writes it and wgmma reads it: a row of swizzled boxes.
#pragma once

#include "arch/tma.cuh"
#include "arch/wgmma.cuh"

namespace gemmary {

// The tile is Extent by Depth. Sharers blocks need the same tile: each loads some rows for all.
template <class Operand, int Extent, int Depth, int Sharers>
struct BoxOperand {
  static constexpr bool kKMajor = Operand::kKMajor;
  static constexpr int kSpan = Operand::kSwizzleBytes;
  static constexpr int kElementBytes = sizeof(typename Operand::Element);
  static constexpr int kRows = kKMajor ? Extent : Depth;
  static constexpr int kBoxColumns = kSpan / kElementBytes;
  static constexpr int kBoxes = (kKMajor ? Depth : Extent) / kBoxColumns;
  static constexpr int kBoxBytes = kRows * kSpan;
  static constexpr int kTileBytes = kBoxes * kBoxBytes;
  static_assert(kRows % (8 * Sharers) == 0, "a share must be whole swizzle patterns");

  struct Source {
    const TensorMap& map;
    Batch batch;
    int origin;  // along M or N
    int share;
    u16 sharers;  // their ranks, as bits
    bool read_once;
  };

  // TMA is slow to fill rows with zeros, so a skinny operand's boxes are cut down to its height.
  // The rest of the tile keeps whatever was there, and reaches only sums that are never stored.
  static GEMMARY_DEVICE int loaded_bytes(int extent) {
    return Operand::kClipsBox ? least(extent, +kRows) * kSpan * kBoxes : kTileBytes;
  }

  static GEMMARY_DEVICE void load(Shared tile, const Source& source, int k, Shared barrier) {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      const Shared to = tile + box * kBoxBytes + first_row(source) * kSpan;
      if constexpr (Sharers == 1) {
        arch::load_box(to, box_at(source, k, box), barrier);
      } else {
        arch::multicast_box(to, box_at(source, k, box), barrier, source.sharers);
      }
    }
  }

  static GEMMARY_DEVICE void prefetch(const Source& source, int k) {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      arch::prefetch_box(box_at(source, k, box));
    }
  }

  // Where the element at (position along M or N, k) lies, before swizzling.
  static GEMMARY_DEVICE constexpr u32 offset(int position, int k) {
    const u32 row = kKMajor ? position : k, column = kKMajor ? k : position;
    return column / kBoxColumns * kBoxBytes + row * kSpan + column % kBoxColumns * kElementBytes;
  }

  static GEMMARY_DEVICE u64 describe(Shared start) {
    return arch::describe_operand<kSpan, kBoxBytes>(start);
  }

 private:
  static GEMMARY_DEVICE int first_row(const Source& source) {
    return source.share * (kRows / Sharers);
  }

  static GEMMARY_DEVICE Box box_at(const Source& source, int k, int box) {
    const MatrixCoord tile =
        kKMajor ? MatrixCoord{source.origin, k} : MatrixCoord{k, source.origin};
    const MatrixCoord corner = tile + MatrixCoord{first_row(source), box * kBoxColumns};
    return {source.map, source.batch, corner, source.read_once};
  }
};

}  // namespace gemmary
