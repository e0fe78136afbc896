// One stage of Hopper's ring: A's tile, B's tile, and any scales that their encodings have.
#pragma once

#include "mainloop/box_operand.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config>
struct BoxStage {
  using Tile = typename Config::Tile;
  using Place = ClusterPlace<Config>;
  using A = BoxOperand<typename Config::A, Tile::kM, Tile::kK, Place::kColumns>;
  using Pairing = typename Config::Pairing;
  using B = BoxOperand<typename Config::B, Tile::kN, Tile::kK, Place::kRows, Pairing>;
  using EncodingOfA = typename Config::A::Encoding;
  using EncodingOfB = typename Config::B::Encoding;
  // wgmma's A comes first, since only the other's size may vary.
  static constexpr bool kSwapped = Config::kSwapsOperands;
  static constexpr int kOffsetOfA = kSwapped ? B::kTileBytes : 0;
  static constexpr int kOffsetOfB = kSwapped ? 0 : A::kTileBytes;
  static constexpr int kScalesOfB = Config::kStageBytes - EncodingOfB::kScaleRoom;
  static constexpr int kScalesOfA = kScalesOfB - EncodingOfA::kScaleRoom;
  static_assert(A::kTileBytes + B::kTileBytes <= kScalesOfA && Config::kStageBytes % 1024 == 0);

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
        A::kRows * EncodingOfA::kScaleBytesPerRow + B::kRows * EncodingOfB::kScaleBytesPerRow;

   public:
    GEMMARY_DEVICE Sources(const typename Config::Params& params, const Work& work)
        : params_(params),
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
        const int first = Pairing::start_of(params.tiling, range) + work.origin.column * kStride;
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
        if (step < of_b) B::prefetch(b_, work.k_begin + step);
      }
    }

    GEMMARY_DEVICE void load(Shared stage, int k_tile, Shared barrier) const {
      tile_of_a(params_).load(stage + kOffsetOfA, a_, k_tile, barrier);
      B{}.load(stage + kOffsetOfB, b_, k_tile, barrier);
      const auto& a = a_.ranges[0];
      const auto& b = b_.ranges[0];
      EncodingOfA::load_scales(params_, stage + kScalesOfA, a.batch, a.origin, k_tile, barrier);
      EncodingOfB::load_scales(params_, stage + kScalesOfB, b.batch, b.origin, k_tile, barrier);
    }

   private:
    const typename Config::Params& params_;
    MatrixCoord place_;
    typename A::Source a_;
    typename B::Source b_;
  };
};

}  // namespace gemmary
