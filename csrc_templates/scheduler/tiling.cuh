// How a problem is cut into tiles, and the order in which they are numbered.
#pragma once

#include "layout/matrix.cuh"

namespace gemmary {

// Divides numbers below 2^31 by multiplying.
struct Divisor {
  u32 value, multiplier, shift;

  GEMMARY_DEVICE int quotient(int n) const {
    return (u32(u64(u32(n)) * multiplier >> 32) + u32(n)) >> shift;
  }
  GEMMARY_DEVICE int remainder(int n) const { return n - quotient(n) * value; }
};

// The tiles of one launch, worked out by the host. A tile here is what a whole cluster computes.
struct Tiling {
  Divisor tiles, slices, inner_batches, tiles_per_batch, tiles_per_group, group_rows,
      last_group_rows;
  s32 tile_columns, full_groups, k_tiles, streamed_tiles;
  s32 right_half;  // the column of its matrix at which acc_right starts
  s32 strip_rows;  // the rows taken: by a warp of kernel/reduce.cuh or kernel/pointwise.cuh, or at
                   // once by a block of kernel/fold.cuh
  // Whether each line of the operand is wanted only at one time, and so need not stay in L2.
  s32 reads_a_once, reads_b_once;

  GEMMARY_DEVICE int tile_count() const { return tiles.value; }

  GEMMARY_DEVICE Batch batch_of(int tile) const {
    const int batch = tiles_per_batch.quotient(tile);
    return {inner_batches.quotient(batch), inner_batches.remainder(batch)};
  }

  // A tile's row and column.
  // Tiles go down each column of a group of rows, so that tiles in flight share operands in L2. Odd
  // groups run backwards, starting on the columns of B that the group before left there.
  GEMMARY_DEVICE MatrixCoord position_of(int tile) const {
    const int in_batch = tiles_per_batch.remainder(tile);
    const int group = tiles_per_group.quotient(in_batch);
    const int in_group = tiles_per_group.remainder(in_batch);
    const Divisor rows = group < full_groups ? group_rows : last_group_rows;
    const int column = rows.quotient(in_group);
    return {group * int(group_rows.value) + rows.remainder(in_group),
            group % 2 ? tile_columns - 1 - column : column};
  }
};

// One block's next job: a range of K tiles for one tile of D.
struct Work {
  Batch batch;
  MatrixCoord origin, end;  // of the part of D that the tile stores
  int k_begin, k_end;
  int tile, slice;
  // The row and column of its reductions' slots, and how many tiles along each had them before.
  MatrixCoord slot, laps;
  Span k_span;  // its group's, if groups cut K
};

// A block's place in the cluster that shares its loads. Ranks run down the rows first.
template <class Config>
struct ClusterPlace {
  static constexpr int kRows = Config::Cluster::kM, kColumns = Config::Cluster::kN;
  static constexpr int kSize = kRows * kColumns;

  int rank;

  GEMMARY_DEVICE MatrixCoord position() const { return {rank % kRows, rank / kRows}; }

  // Finds this block's part of D, given the number of its cluster's tile.
  GEMMARY_DEVICE void locate(const typename Config::Params& params, Work& work) const {
    const MatrixCoord cluster = params.tiling.position_of(work.tile);
    work.batch = params.tiling.batch_of(work.tile);
    work.slot = cluster * Config::Cluster::mn() + position();
    work.laps = {0, 0};
    Config::Grid::bound(params, work.slot, work);
  }
};

}  // namespace gemmary
