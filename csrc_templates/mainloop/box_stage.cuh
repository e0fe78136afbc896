// One stage of Hopper's ring: A's tile, B's tile, and any scales and zero points.
#pragma once

#include "encoding/staged_blocks.cuh"
#include "mainloop/box_operand.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config>
struct BoxStage {
  using Tile = typename Config::Tile;
  using Place = ClusterPlace<Config>;
  using A = BoxOperand<typename Config::A, Tile::kM, Tile::kK, Place::kColumns>;
  using Pairing = typename Config::Pairing;
  using B = BoxOperand<typename Config::B, Tile::kN, Tile::kK / Config::B::kPacking, Place::kRows,
                       Pairing>;
  using ScalesOfA = StagedBlocks<typename Config::A::Scales, Tile::kK, 1>;
  using ScalesOfB = StagedBlocks<typename Config::B::Scales, Tile::kK, Pairing::kRanges>;
  using ZeroPointsOfB = StagedBlocks<typename Config::B::ZeroPoints, Tile::kK, Pairing::kRanges>;
  // wgmma's A comes first and its B last, since only that one's size may vary.
  static constexpr bool kSwapped = Config::kSwapsOperands;
  static constexpr int kOffsetOfA = kSwapped ? B::kTileBytes + Config::kScaleRoom : 0;
  static constexpr int kOffsetOfB = kSwapped ? 0 : A::kTileBytes + Config::kScaleRoom;
  static_assert(A::kTileBytes + Config::kScaleRoom + B::kTileBytes <= Config::kStageBytes &&
                Config::kStageBytes % 1024 == 0);

  // Where in a stage an element of A, or of B, lies.
  template <bool OfA>
  static GEMMARY_DEVICE u32 offset(MatrixCoord place) {
    using Operand = Either<OfA, A, B>;
    const u32 byte = Operand{}.offset(place.row, place.column);
    return (OfA ? kOffsetOfA : kOffsetOfB) +
           SwizzledRows<Operand::kSpan>::offset(byte / Operand::kSpan, byte % Operand::kSpan);
  }

  // Of the job's tile, in each range of B.
  static GEMMARY_DEVICE int first_column(const Work& work) {
    return work.origin.column * kColumnsPerOutput<Pairing>;
  }

  static GEMMARY_DEVICE A tile_of_a(const typename Config::Params& params) {
    return {kSwapped ? params.row_cuts.length : A::kRows};
  }

  static GEMMARY_DEVICE int bytes(const typename Config::Params& params) {
    return kSwapped ? (kOffsetOfA + tile_of_a(params).bytes() + 1023) & -1024 : Config::kStageBytes;
  }
};

}  // namespace gemmary
