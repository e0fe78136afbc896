// One operand's tile in shared memory, for the portable mainloops.
#pragma once

#include "layout/coord.cuh"
#include "layout/shared.cuh"

namespace gemmary {

// A place is (position along M or N, k). Rows in memory run along whichever is contiguous in
// global memory, and are either swizzled or, for wmma, padded.
template <class Operand, int Extent, int Depth>
struct OperandTile {
  using Element = typename Operand::SharedElement;
  static constexpr bool kKMajor = Operand::kKMajor;
  static constexpr int kRows = kKMajor ? Extent : Depth, kColumns = kKMajor ? Depth : Extent;
  static constexpr int kRowBytes = kColumns * kBytes<Element>;
  static constexpr int kPitch = kRowBytes + Operand::kPadding;
  static constexpr int kTileBytes = kRows * kPitch;
  using Swizzle = SwizzledRows<kRowBytes, Operand::kSwizzleGranule, Operand::kSwizzleRowStep>;

  // From a place to its row and column in memory, or back.
  static GEMMARY_DEVICE constexpr MatrixCoord oriented(MatrixCoord at) {
    return kKMajor ? at : MatrixCoord{at.column, at.row};
  }

  static GEMMARY_DEVICE constexpr u32 offset(MatrixCoord place) {
    const MatrixCoord at = oriented(place);
    const u32 byte = at.column * kBytes<Element>;
    return Operand::kPadding ? at.row * kPitch + byte : Swizzle::offset(at.row, byte);
  }

  // The offset of a thread's place plus a constant one that shares no bit with it. The swizzle is
  // linear over bits, so that costs at most an XOR, and the rest folds into the access.
  static GEMMARY_DEVICE constexpr u32 moved(u32 base, MatrixCoord step) {
    const u32 distance = offset(step);
    return Operand::kPadding ? base + distance : (base ^ distance % 128) + distance / 128 * 128;
  }
};

// A stage holds A's tile and then B's.
template <class Config>
struct Stage {
  using Tile = typename Config::Tile;
  using A = OperandTile<typename Config::A, Tile::kM, Tile::kK>;
  using B = OperandTile<typename Config::B, Tile::kN, Tile::kK / Config::B::kPacking>;
  static_assert(A::kTileBytes <= Config::kOffsetOfB &&
                Config::kOffsetOfB + B::kTileBytes <= Config::kStageBytes);

  // Where in a stage an element of A, or of B, lies.
  template <bool OfA>
  static GEMMARY_DEVICE u32 offset(MatrixCoord place) {
    return OfA ? A::offset(place) : Config::kOffsetOfB + B::offset(place);
  }

  int index;

  GEMMARY_DEVICE Shared a() const { return {u32(index * Config::kStageBytes)}; }
  GEMMARY_DEVICE Shared b() const { return a() + Config::kOffsetOfB; }
  GEMMARY_DEVICE Stage next() const { return {index + 1 == Config::kStages ? 0 : index + 1}; }
};

}  // namespace gemmary
