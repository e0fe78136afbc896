// What the copy engine is told about a matrix.
#pragma once

#include "layout/matrix.cuh"

namespace gemmary {

// Encoded by the device. Its axes are column, row, inner batch and outer batch.
struct alignas(64) TensorMap {
  u64 opaque[16];
};

}  // namespace gemmary
