// Where one job's stages come from, on Hopper.
#pragma once

#include "mainloop/box_stage.cuh"

namespace gemmary {

template <class Config>
class BoxSources {
  using Stage = BoxStage<Config>;
  using Place = typename Stage::Place;
  using Pairing = typename Config::Pairing;
  using A = typename Stage::A;
  using B = typename Stage::B;
  using ScalesOfA = typename Stage::ScalesOfA;
  using ScalesOfB = typename Stage::ScalesOfB;
  using ZeroPointsOfB = typename Stage::ZeroPointsOfB;
  // The ranks in the cluster's first column, and in its first row.
  static constexpr int kColumnRanks = (1 << Place::kRows) - 1;
  static constexpr int kRowRanks = ((1 << Place::kSize) - 1) / kColumnRanks;
  static constexpr int kStride = kColumnsPerOutput<Pairing>;
  static constexpr int kScaleBytes =
      ScalesOfA::kLoadedBytes + ScalesOfB::kLoadedBytes + ZeroPointsOfB::kLoadedBytes;

 public:
  // If it may, it has a Gatherer, with which a warp looks up and copies its share of other rows.
  static constexpr bool kMayGather = false;

  // Those that arrive at a stage's full barrier, besides the one that runs TMA.
  static GEMMARY_DEVICE int gathering_threads(const typename Config::Params&) { return 0; }

  GEMMARY_DEVICE BoxSources(const typename Config::Params& params, const Work& work)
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
      const int first = Pairing::start_of(params.tiling, range) + Stage::first_column(work);
      b_.ranges[range] = {&Pairing::map_of(params, range),
                          Pairing::matrix_of(params, range).stored(work.batch),
                          first * Config::B::kLines};
    }
  }

  // What TMA brings to a stage.
  GEMMARY_DEVICE int bytes(int /*k_tile*/) const {
    return Stage::tile_of_a(params_).loaded_bytes(params_.problem.m) + bytes_beside_a();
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
    Stage::tile_of_a(params_).load(stage + Stage::kOffsetOfA, a_, k_tile, barrier);
    load_beside_a(stage, k_tile, barrier);
  }

 protected:
  GEMMARY_DEVICE int bytes_beside_a() const {
    return B{}.loaded_bytes(params_.problem.n * kStride) + kScaleBytes;
  }

  GEMMARY_DEVICE void load_beside_a(Shared stage, int k_tile, Shared barrier) const {
    B{}.load(stage + Stage::kOffsetOfB, b_, k_tile, barrier);
    ScalesOfA::load(params_, batch_, a_.ranges[0].origin, k_tile, stage, barrier);
    ScalesOfB::load(params_, batch_, b_.ranges[0].origin, k_tile, stage, barrier);
    ZeroPointsOfB::load(params_, batch_, b_.ranges[0].origin, k_tile, stage, barrier);
  }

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

}  // namespace gemmary
