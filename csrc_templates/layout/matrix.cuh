// Operands in global memory, as the launch contract passes them.
#pragma once

#include "layout/coord.cuh"

namespace gemmary {

// Two batch axes cover broadcasting; the host loops over any more.
struct Batch {
  s32 outer, inner;
};

// With Interleave, columns are stored in groups of that many, column_stride apart.
template <class T, int Interleave = 1>
struct Matrix {
  using Element = T;
  static constexpr int kInterleave = Interleave;

  T* data;
  s64 row_stride, column_stride, outer_stride, inner_stride;
  // Every row is contiguous and starts on a multiple of this, at most 16. Otherwise 0.
  s32 row_alignment;

  GEMMARY_DEVICE s64 offset(MatrixCoord at) const {
    return MatrixCoord{at.row, at.column / Interleave}.dot(row_stride, column_stride) +
           at.column % Interleave;
  }

  GEMMARY_DEVICE T* address(Batch batch, MatrixCoord at) const {
    return data + batch.outer * outer_stride + batch.inner * inner_stride + offset(at);
  }

  // A tensor map has one entry along an axis that is broadcast.
  GEMMARY_DEVICE Batch stored(Batch batch) const {
    return {outer_stride == 0 ? 0 : batch.outer, inner_stride == 0 ? 0 : batch.inner};
  }
};

// A number from the host, unless it has an address on the device.
template <class T>
struct Scalar {
  const T* data;
  T value;
};

}  // namespace gemmary
