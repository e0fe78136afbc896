// One stage of Hopper's ring: A's tile, B's tile, and their scales if they were decomposed.
#pragma once

#include "mainloop/box_operand.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config>
struct BoxStage {
  using Tile = typename Config::Tile;
  using Place = ClusterPlace<Config>;
  using A = BoxOperand<typename Config::A, Tile::kM, Tile::kK, Place::kColumns>;
  using B = BoxOperand<typename Config::B, Tile::kN, Tile::kK, Place::kRows, Config::kHalves>;
  static constexpr int kOffsetOfB = A::kTileBytes, kScalesOfA = Config::kStageBytes - 2048,
                       kScalesOfB = kScalesOfA + 1024;
  static_assert(A::kTileBytes + B::kTileBytes <= Config::kStageBytes &&
                Config::kStageBytes % 1024 == 0);

  // Where one job's stages come from.
  class Sources {
    // The ranks in the cluster's first column, and in its first row.
    static constexpr int kColumnRanks = (1 << Place::kRows) - 1;
    static constexpr int kRowRanks = ((1 << Place::kSize) - 1) / kColumnRanks;
    static constexpr int kScaleBytes = Config::kDecomposed ? 4 * (A::kRows + B::kRows) : 0;

   public:
    GEMMARY_DEVICE Sources(const typename Config::Params& params, const Work& work)
        : params_(params),
          place_(Place{arch::block_index() % Place::kSize}.position()),
          a_{params.a_map,  params.a.stored(work.batch),  work.origin.row * Config::A::kLines,
             place_.column, u16(kRowRanks << place_.row), params.tiling.reads_a_once != 0},
          b_{params.b_map,
             params.b.stored(work.batch),
             work.origin.column * Config::B::kLines,
             place_.row,
             u16(kColumnRanks << place_.column * Place::kRows),
             params.tiling.reads_b_once != 0,
             params.tiling.right_half} {}

    GEMMARY_DEVICE int bytes() const {
      return A::loaded_bytes(params_.problem.m) + B::loaded_bytes(params_.problem.n) + kScaleBytes;
    }

    GEMMARY_DEVICE void prefetch(int k_tile) const {
      A::prefetch(a_, k_tile * Tile::kK);
      B::prefetch(b_, k_tile * Tile::kK);
    }

    GEMMARY_DEVICE void load(Shared stage, int k_tile, Shared barrier) const {
      A::load(stage, a_, k_tile * Tile::kK, barrier);
      B::load(stage + kOffsetOfB, b_, k_tile * Tile::kK, barrier);
      if constexpr (Config::kDecomposed) {
        arch::load_box(stage + kScalesOfA, {params_.a_scales, a_.batch, {k_tile, a_.origin}},
                       barrier);
        arch::load_box(stage + kScalesOfB, {params_.b_scales, b_.batch, {k_tile, b_.origin}},
                       barrier);
      }
    }

   private:
    const typename Config::Params& params_;
    MatrixCoord place_;
    typename A::Source a_;
    typename B::Source b_;
  };
};

}  // namespace gemmary
