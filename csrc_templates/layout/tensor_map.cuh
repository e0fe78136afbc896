// What the copy engine is told about a matrix.
#pragma once

#include "layout/matrix.cuh"

namespace gemmary {

// Encoded by the device. Its axes are column, row, inner batch and outer batch.
//
// TMA clips a box only at its map's own edges. So a result whose rows are in groups has a *window*
// for its map, which is as tall as a box. The inner batch says at which row of the matrix the
// window ends, and a box whose row is r has only its first rows, all but r, inside. A window starts
// before its matrix, so it cannot serve a load: that reads from the map's start for what lies
// outside.
struct alignas(64) TensorMap {
  u64 opaque[16];
};

// What one copy covers. Its size is in the map.
struct Box {
  const TensorMap& map;
  Batch batch;
  MatrixCoord corner;
  bool read_once = false;
};

}  // namespace gemmary
