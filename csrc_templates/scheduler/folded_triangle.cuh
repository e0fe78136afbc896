// Visits only the tiles that reach into Config::Triangle.
//
// The triangle's first row of tiles and its last together are about as long as its second and its
// last but one, and so on. The host describes a grid of such pairs, whose tiles Config::Jobs deals
// out. Each row runs inwards from its own end of the pair, starting at D's edge, so that tiles one
// above another still share their columns of B. A few in the middle may stand for nothing.
#pragma once

#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config>
class FoldedTriangle {
  using Place = ClusterPlace<Config>;
  static constexpr u32 kHeight = Place::kRows * Config::Tile::kM;
  static constexpr u32 kWidth = Place::kColumns * Config::Tile::kN / Config::Pairing::kSums;

 public:
  static constexpr bool kAlwaysRepeats = Config::Jobs::kAlwaysRepeats;

  GEMMARY_DEVICE FoldedTriangle(const typename Config::Params& params, int block)
      : params_(params), jobs_(params, block), place_{block % Place::kSize} {}

  GEMMARY_DEVICE bool next(Work& work) {
    while (jobs_.next(work)) {
      MatrixCoord cluster = params_.tiling.position_of(work.tile);
      if (!unfold(cluster)) continue;
      work.slot = cluster * Config::Cluster::mn() + place_.position();
      Config::Grid::bound(params_, work.slot, work);
      // Some of a cluster's blocks may lie wholly past D's edge.
      work.end = {max(work.origin.row, work.end.row), max(work.origin.column, work.end.column)};
      return true;
    }
    return false;
  }

 private:
  // Turns a place in the grid of pairs into one in D's grid, if it stands for any.
  GEMMARY_DEVICE bool unfold(MatrixCoord& tile) const {
    const int partner = (params_.problem.m - 1) / kHeight - tile.row;
    if (tile.column >= length_of(tile.row) && partner > tile.row)
      tile = {partner, params_.tiling.tile_columns - 1 - tile.column};
    if (tile.column >= length_of(tile.row)) return false;
    if constexpr (!Config::Triangle::kIsLower) tile.column = columns() - 1 - tile.column;
    return true;
  }

  GEMMARY_DEVICE int columns() const { return (params_.problem.n - 1) / kWidth + 1; }

  // How many tiles one row has in the triangle.
  GEMMARY_DEVICE int length_of(u32 row) const {
    if constexpr (!Config::Triangle::kIsLower) return columns() - row * kHeight / kWidth;
    return min(columns(), int(((row + 1) * kHeight - 1) / kWidth + 1));
  }

  const typename Config::Params& params_;
  typename Config::Jobs jobs_;
  Place place_;
};

}  // namespace gemmary
