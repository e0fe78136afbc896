// What the copy engine is told about a matrix.
#pragma once

#include "layout/matrix.cuh"

namespace gemmary {

// Encoded by the device. Its axes are column, row, inner batch and outer batch.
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
