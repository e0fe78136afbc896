// One operand's tile as TMA writes it and wgmma reads it: a row of swizzled boxes.
#pragma once

#include "arch/tma.cuh"
#include "arch/wgmma.cuh"
#include "pairing/whole.cuh"

namespace gemmary {

// The tile is at most Extent by Depth. Sharers blocks need the same tile, and take turns to load it
// for all. A K-major operand has Operand::kLines rows for each position along M or N.
// The Pairing says which ranges of the operand make up Extent.
template <class Operand, int Extent, int Depth, int Sharers, class Pairing = Whole>
struct BoxOperand {
  static constexpr bool kKMajor = Operand::kKMajor;
  static constexpr int kSpan = Operand::kSwizzleBytes;
  static constexpr int kElementBytes = sizeof(typename Operand::SharedElement);
  static constexpr int kRows = kKMajor ? Extent * Operand::kLines : Depth;
  static constexpr int kBoxColumns = kSpan / kElementBytes;
  static constexpr int kBoxes = (kKMajor ? Depth : Extent) / kBoxColumns;
  static constexpr int kBoxBytes = kRows * kSpan, kTileBytes = kBoxes * kBoxBytes;
  static constexpr int kRowRanges = kKMajor ? Pairing::kRanges : 1, kCopies = kBoxes * kRowRanges;
  static_assert(kRows % (8 * kRowRanges) == 0, "a range must be whole swizzle patterns");

  struct Range {
    const TensorMap* map;
    Batch batch;
    int origin;  // along M or N
  };

  struct Source {
    Range ranges[Pairing::kRanges];
    int turn;
    u16 sharers;  // their ranks, as bits
    bool read_once;
    int k_shift = 0;  // where the first step starts
  };

  // In each box. A tile that is fitted to the problem has fewer.
  int rows = kRows;

  GEMMARY_DEVICE int bytes() const { return kBoxes * rows * kSpan; }

  // The bytes that one stage's copies bring.
  // TMA is slow to fill rows with zeros, so a skinny operand's boxes are cut down to its height.
  // The rest of the tile keeps whatever was there, and reaches only sums that are never stored.
  GEMMARY_DEVICE int loaded_bytes(int extent) const {
    return Operand::kClipsBox ? min(extent, rows) * kSpan * kBoxes : bytes();
  }

  GEMMARY_DEVICE void load(Shared tile, const Source& source, int k_tile, Shared barrier) const {
    if (!is_turn(source, k_tile)) return;
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      const Shared to = tile + (copy % kBoxes * rows + start_of(copy).row) * kSpan;
      if constexpr (Sharers == 1) {
        arch::load_box(to, box_at(source, k_tile, copy), barrier);
      } else {
        arch::multicast_box(to, box_at(source, k_tile, copy), barrier, source.sharers);
      }
    }
  }

  // Requests for lines that other blocks have sent for too only hold up the first loads.
  static GEMMARY_DEVICE int prefetched_steps(bool is_only_reader) {
    constexpr int kAlone = 64 * 1024, kShared = 24 * 1024;
    return ((is_only_reader ? kAlone : kShared) + kTileBytes - 1) / kTileBytes;
  }

  static GEMMARY_DEVICE void prefetch(const Source& source, int k_tile) {
    if (!is_turn(source, k_tile)) return;
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) arch::prefetch_box(box_at(source, k_tile, copy));
  }

  // Where the element at (position along M or N, k) lies, before swizzling.
  GEMMARY_DEVICE constexpr u32 offset(int position, int k) const {
    const u32 row = kKMajor ? position * Operand::kLines : k, column = kKMajor ? k : position;
    return (column / kBoxColumns * rows + row) * kSpan + column % kBoxColumns * kElementBytes;
  }

  // wgmma steps from box to box only in an operand that lies across K, which is never fitted.
  static GEMMARY_DEVICE u64 describe(Shared start) {
    return arch::describe_operand<kSpan, kBoxBytes>(start);
  }

 private:
  static GEMMARY_DEVICE bool is_turn(const Source& source, int k_tile) {
    return Sharers == 1 || u32(k_tile) % Sharers == source.turn;
  }

  static GEMMARY_DEVICE MatrixCoord start_of(int copy) {
    return {copy / kBoxes * (kRows / kRowRanges), copy % kBoxes * kBoxColumns};
  }

  static GEMMARY_DEVICE Box box_at(const Source& source, int k_tile, int copy) {
    const int k = k_tile * Depth + source.k_shift;
    const int which = copy * Pairing::kRanges / kCopies;
    const Range& range = source.ranges[which];
    const int origin = range.origin - which * (Extent / Pairing::kRanges);
    const MatrixCoord tile = kKMajor ? MatrixCoord{origin, k} : MatrixCoord{k, origin};
    return {*range.map, range.batch, tile + start_of(copy), source.read_once};
  }
};

}  // namespace gemmary
