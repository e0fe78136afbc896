// `cuts: rows`: each group has some rows of A and of D, and a B of its own.
//
// The groups are the problem's batch, along which A and D do not move. grouping/ungrouped.cuh
// explains the members.
#pragma once

#include "arch/thread.cuh"
#include "grouping/ungrouped.cuh"
#include "layout/indices.cuh"

namespace gemmary {

// Some rows of one group, whose tiles are numbered together. kernel/lay_groups.cuh writes a table
// that has one for each row of tiles. Past the last row, their group is -1.
struct alignas(16) Stretch {
  s32 group;
  Span rows;
  s32 first_tile_row;
};

struct GroupsOfRows : Ungrouped {
  static constexpr bool kCutsRows = true;

  template <class Params>
  static GEMMARY_DEVICE Stretch stretch_at(const Params& params, int tile_row) {
    arch::await_previous_kernel();
    return arch::load_global<Stretch>(params.stretches + 4 * tile_row);
  }

  template <class Params>
  static GEMMARY_DEVICE auto destination(const Params& params) {
    return ScatteredMatrix<typename decltype(params.d)::Element>{params.d, params.scatter};
  }

  template <int Rows>
  static GEMMARY_DEVICE Box box_to_store(const TensorMap& map, Batch, MatrixCoord corner,
                                         int room) {
    const int rows = min(Rows, room);
    return {map, {0, corner.row + rows}, {Rows - rows, corner.column}};
  }
};

}  // namespace gemmary
