// Which share of the block's tile a warp computes.
//
// The classes in this folder each hold one warp's fragments and sums. `load` fetches a step's
// fragments into one of two buffers, while `multiply` uses the step before's from the other.
#pragma once

#include "arch/thread.cuh"
#include "layout/accumulators.cuh"
#include "layout/conjugation.cuh"
#include "layout/operand_tile.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config>
struct WarpPlace {
  using WarpTile = typename Config::WarpTile;
  static constexpr int kRows = Config::Tile::kM / WarpTile::kM;
  static constexpr int kPerPartition = kRows * (Config::Tile::kN / WarpTile::kN);
  static constexpr int kPartitions = Config::Tile::kK / WarpTile::kK;

  u32 warp = u32(arch::thread_index()) / 32, lane = u32(arch::thread_index()) % 32;

  GEMMARY_DEVICE int member() const { return warp % kPerPartition; }
  GEMMARY_DEVICE int partition() const { return kPartitions > 1 ? warp / kPerPartition : 0; }

  GEMMARY_DEVICE GemmCoord origin() const {
    return {member() % kRows * WarpTile::kM, member() / kRows * WarpTile::kN,
            partition() * WarpTile::kK};
  }
};

}  // namespace gemmary
