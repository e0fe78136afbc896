// Lays tiles over each group's rows, however many those turn out to be.
//
// The host describes the tallest grid that any offsets could need, whose tiles Config::Jobs deals
// out. A table then says whose rows each has. The last ones have none, and end a block's work.
#pragma once

#include "grouping/groups_of_rows.cuh"

namespace gemmary {

template <class Config>
class GroupedRows {
  using Place = ClusterPlace<Config>;
  static constexpr u32 kUnit = Config::kRowUnit, kClusterRows = Place::kRows * Config::Tile::kM;

 public:
  static constexpr bool kAlwaysRepeats = false;

  GEMMARY_DEVICE GroupedRows(const typename Config::Params& params, int block)
      : params_(params), jobs_(params, block), place_{block % Place::kSize} {}

  GEMMARY_DEVICE bool next(Work& work) {
    if (!jobs_.next(work)) return false;
    const Divisor& across = params_.tiling.tiles_per_group;
    const Stretch stretch = GroupsOfRows::stretch_at(params_, across.quotient(work.tile));
    if (stretch.group < 0) return false;

    // Tiles go down each column of a stretch, so those that read the same weights run together.
    const u32 rows = stretch.rows.length(), down = (rows + kClusterRows - 1) / kClusterRows;
    const u32 number = work.tile - stretch.first_tile_row * across.value;
    const MatrixCoord cluster{int(number % down), int(number / down)};
    const MatrixCoord tile = cluster * Config::Cluster::mn() + place_.position();
    work.batch = {0, stretch.group};
    work.slot = tile + MatrixCoord{stretch.first_tile_row * Place::kRows, 0};
    Config::Grid::bound(params_, tile, work);

    // They share its rows evenly, in whole units.
    const u32 units = (rows + kUnit - 1) / kUnit;
    const auto start_of = [&](u32 row) {
      return stretch.rows.start + int(min(rows, units * row / (down * Place::kRows) * kUnit));
    };
    work.origin.row = start_of(tile.row);
    work.end.row = start_of(tile.row + 1);
    return true;
  }

 private:
  const typename Config::Params& params_;
  typename Config::Jobs jobs_;
  Place place_;
};

}  // namespace gemmary
