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

  // Where one job's stages come from.
  class Sources {
    // The ranks in the cluster's first column, and in its first row.
    static constexpr int kColumnRanks = (1 << Place::kRows) - 1;
    static constexpr int kRowRanks = ((1 << Place::kSize) - 1) / kColumnRanks;
    static constexpr int kStride = kColumnsPerOutput<Pairing>;
    static constexpr int kScaleBytes =
        ScalesOfA::kLoadedBytes + ScalesOfB::kLoadedBytes + ZeroPointsOfB::kLoadedBytes;

   public:
    GEMMARY_DEVICE Sources(const typename Config::Params& params, const Work& work)
        : params_(params),
          batch_(work.batch),
          place_(Place{arch::block_index() % Place::kSize}.position()),
          a_{{{&params.a_map, params.a.stored(work.batch), work.origin.row * Config::A::kLines}},
             place_.column,
             u16(kRowRanks << place_.row),
             params.tiling.reads_a_once != 0},
          b_{{},
             place_.row,
             u16(kColumnRanks << place_.column * Place::kRows),
             params.tiling.reads_b_once != 0} {
#pragma unroll
      for (int range = 0; range < Pairing::kRanges; ++range) {
        const int first = Pairing::start_of(params.tiling, range) + first_column(work);
        b_.ranges[range] = {&Pairing::map_of(params, range),
                            Pairing::matrix_of(params, range).stored(work.batch),
                            first * Config::B::kLines};
      }
    }

    GEMMARY_DEVICE int bytes() const {
      return tile_of_a(params_).loaded_bytes(params_.problem.m) +
             B{}.loaded_bytes(params_.problem.n * kStride) + kScaleBytes;
    }

    // Brings the job's first tiles into L2. Memory would otherwise idle while the kernel before
    // this one finishes.
    GEMMARY_DEVICE void prefetch(const Work& work) const {
      const Tiling& tiling = params_.tiling;
      const int of_a = A::prefetched_steps(tiling.tile_columns == 1);
      const int of_b = B::prefetched_steps(tiling.tile_columns == tiling.tiles_per_batch.value);
#pragma unroll 1
      for (int step = 0; step < min(max(of_a, of_b), work.k_end - work.k_begin); ++step) {
        if (step < of_a) A::prefetch(a_, work.k_begin + step);
        if (step < of_b) prefetch_b(work.k_begin + step);
      }
    }

    GEMMARY_DEVICE void load(Shared stage, int k_tile, Shared barrier) const {
      tile_of_a(params_).load(stage + kOffsetOfA, a_, k_tile, barrier);
      B{}.load(stage + kOffsetOfB, b_, k_tile, barrier);
      ScalesOfA::load(params_, batch_, a_.ranges[0].origin, k_tile, stage, barrier);
      ScalesOfB::load(params_, batch_, b_.ranges[0].origin, k_tile, stage, barrier);
      ZeroPointsOfB::load(params_, batch_, b_.ranges[0].origin, k_tile, stage, barrier);
    }

   private:
    GEMMARY_DEVICE void prefetch_b(int k_tile) const {
      B::prefetch(b_, k_tile);
      ScalesOfB::prefetch(params_, batch_, b_.ranges[0].origin, k_tile);
      ZeroPointsOfB::prefetch(params_, batch_, b_.ranges[0].origin, k_tile);
    }

    const typename Config::Params& params_;
    Batch batch_;
    MatrixCoord place_;
    typename A::Source a_;
    typename B::Source b_;
  };
};

}  // namespace gemmary
